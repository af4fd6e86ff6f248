find_package(CLI11 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
# Quicker than the C library's allocator where one thread frees what another has made.
pkg_check_modules(TCMALLOC REQUIRED IMPORTED_TARGET libtcmalloc_minimal)

deltaq_program(deltaqd
  USES deltaq_monitor deltaq_postgres deltaq_rocksdb deltaq_rpc absl::random_random absl::synchronization
    CLI11::CLI11 nlohmann_json::nlohmann_json deltaq_toml PkgConfig::TCMALLOC)
target_compile_definitions(deltaqd PRIVATE DELTAQ_VERSION="${PROJECT_VERSION}")
