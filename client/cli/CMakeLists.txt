find_package(nlohmann_json REQUIRED GLOBAL)

deltaq_program(deltaq USES nlohmann_json::nlohmann_json
  deltaq_sdk deltaq_files deltaq_definitions deltaq_extract deltaq_tables deltaq_verify
  deltaq_pipeline)
target_compile_definitions(deltaq PRIVATE DELTAQ_VERSION="${PROJECT_VERSION}")
