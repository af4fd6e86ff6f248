deltaq_library(deltaq_storage SOURCES memory_store.cc USES deltaq_base)

# RocksDB reads a thread-local setting at each comparison of two keys. In the shared library that is
# a call into the dynamic linker, so we link the static one, and the libraries that it needs.
find_library(ROCKSDB_ARCHIVE librocksdb.a REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET GLOBAL libisal)
file(GLOB rocksdb_sources CONFIGURE_DEPENDS rocksdb_store.cc rocksdb/*.cc)
deltaq_library(deltaq_rocksdb SOURCES ${rocksdb_sources}
  USES deltaq_storage ${ROCKSDB_ARCHIVE} snappy z bz2 lz4 zstd PkgConfig::ISAL PkgConfig::XXHASH)
# See rocksdb/fast_checksum.cc.
target_link_options(deltaq_rocksdb INTERFACE LINKER:--wrap=_ZN7rocksdb6crc32c6ExtendEjPKcm)

file(GLOB postgres_sources CONFIGURE_DEPENDS postgres_store.cc postgres/*.cc)
deltaq_library(deltaq_postgres SOURCES ${postgres_sources}
  USES deltaq_storage deltaq_pq absl::strings)
