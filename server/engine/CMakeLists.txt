deltaq_proto_library(deltaq_stored ${PROJECT_SOURCE_DIR} FILES server/format/stored.proto)

# The engine and the four layers below it. None of them knows gRPC or RocksDB.
file(GLOB sources CONFIGURE_DEPENDS ../format/*.cc ../log/*.cc ../state/*.cc ../requests/*.cc *.cc)
deltaq_library(deltaq_engine SOURCES ${sources} USES deltaq_model deltaq_stored)
