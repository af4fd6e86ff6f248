find_package(gRPC REQUIRED GLOBAL)

set(services deltaq/v1/producer.proto deltaq/v1/consumer.proto deltaq/v1/admin.proto)

deltaq_proto_library(deltaq_messages ${CMAKE_CURRENT_SOURCE_DIR}
  FILES deltaq/v1/definitions.proto deltaq/v1/records.proto deltaq/v1/requests.proto ${services})
deltaq_proto_library(deltaq_services ${CMAKE_CURRENT_SOURCE_DIR} GRPC
  FILES ${services} USES deltaq_messages gRPC::grpc++)
