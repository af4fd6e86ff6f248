find_package(nlohmann_json REQUIRED GLOBAL)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

deltaq_library(deltaq_http
  USES deltaq_service_layer deltaq_text Boost::headers OpenSSL::SSL PkgConfig::PROMETHEUS Threads::Threads
    absl::strings nlohmann_json::nlohmann_json)

file(GLOB monitor_files CONFIGURE_DEPENDS monitor/*)
set(embedded ${PROJECT_BINARY_DIR}/generated/server/http/monitor_files.inc)
add_custom_command(OUTPUT ${embedded} DEPENDS ${monitor_files} embed.cmake
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/monitor -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
# A target of its own, so that making the file does not wait for the libraries above.
add_custom_target(deltaq_monitor_files DEPENDS ${embedded})
add_dependencies(deltaq_http deltaq_monitor_files)

add_subdirectory(odata)
add_subdirectory(gateway)
