find_package(CLI11 REQUIRED GLOBAL)

deltaq_program(deltaqd
  USES deltaq_grpc deltaq_http deltaq_gateway deltaq_postgres deltaq_rocksdb absl::random_random absl::synchronization
    CLI11::CLI11 nlohmann_json::nlohmann_json deltaq_toml)
target_compile_definitions(deltaqd PRIVATE DELTAQ_VERSION="${PROJECT_VERSION}")

# It is quicker than the C library's allocator where one thread frees what another has allocated.
option(DELTAQ_TCMALLOC "Link deltaqd with tcmalloc; a sanitizer needs its own allocator" ON)
if(DELTAQ_TCMALLOC)
  pkg_check_modules(TCMALLOC REQUIRED IMPORTED_TARGET libtcmalloc_minimal)
  target_link_libraries(deltaqd PRIVATE PkgConfig::TCMALLOC)
endif()
