find_package(CLI11 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(tomlplusplus REQUIRED GLOBAL)

deltaq_program(deltaqd
  USES deltaq_monitor deltaq_postgres deltaq_rocksdb deltaq_rpc absl::random_random absl::synchronization
    CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_compile_definitions(deltaqd PRIVATE DELTAQ_VERSION="${PROJECT_VERSION}")
