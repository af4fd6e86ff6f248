pkg_check_modules(GRPCPP REQUIRED IMPORTED_TARGET GLOBAL grpc++)
# Its only flag is for Windows, and would spoil the precompiled headers.
set_target_properties(PkgConfig::GRPCPP PROPERTIES INTERFACE_COMPILE_OPTIONS "")

set(services deltaq/v1/producer.proto deltaq/v1/consumer.proto deltaq/v1/admin.proto)

deltaq_proto_library(deltaq_messages ${CMAKE_CURRENT_SOURCE_DIR}
  FILES deltaq/v1/definitions.proto deltaq/v1/records.proto deltaq/v1/requests.proto ${services})
deltaq_proto_library(deltaq_services ${CMAKE_CURRENT_SOURCE_DIR} GRPC
  FILES ${services} USES deltaq_messages PkgConfig::GRPCPP)
