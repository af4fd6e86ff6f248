deltaq_library(deltaq_storage SOURCES memory_store.cc USES deltaq_base)

pkg_check_modules(ROCKSDB REQUIRED IMPORTED_TARGET GLOBAL rocksdb)
file(GLOB rocksdb_sources CONFIGURE_DEPENDS rocksdb_store.cc rocksdb/*.cc)
deltaq_library(deltaq_rocksdb SOURCES ${rocksdb_sources}
  USES deltaq_storage PkgConfig::ROCKSDB PkgConfig::XXHASH)

file(GLOB postgres_sources CONFIGURE_DEPENDS postgres_store.cc postgres/*.cc)
deltaq_library(deltaq_postgres SOURCES ${postgres_sources}
  USES deltaq_storage deltaq_pq absl::strings)
