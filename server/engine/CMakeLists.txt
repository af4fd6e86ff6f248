deltaq_proto_library(deltaq_stored ${PROJECT_SOURCE_DIR} FILES server/format/stored.proto)

# The engine and the layers below it. None of them knows gRPC or RocksDB.
set(folders format log state commit ingest delivery upkeep admin engine)
list(TRANSFORM folders REPLACE ".+" "../\\0/*.cc")
file(GLOB sources CONFIGURE_DEPENDS ${folders})
deltaq_library(deltaq_engine SOURCES ${sources} USES deltaq_arrow deltaq_model deltaq_stored)
