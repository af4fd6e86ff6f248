find_package(Boost 1.81 REQUIRED CONFIG)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

deltaq_library(deltaq_monitor
  USES deltaq_access deltaq_cluster Boost::headers OpenSSL::SSL PkgConfig::PROMETHEUS Threads::Threads)

file(GLOB web_files CONFIGURE_DEPENDS web/*)
set(embedded ${PROJECT_BINARY_DIR}/generated/server/monitor/web_files.inc)
add_custom_command(OUTPUT ${embedded} DEPENDS ${web_files} embed.cmake
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/web -DOUTPUT=${embedded}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)
# A target of its own, so that making the file does not wait for the libraries above.
add_custom_target(deltaq_web_files DEPENDS ${embedded})
add_dependencies(deltaq_monitor deltaq_web_files)
