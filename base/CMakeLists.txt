pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

deltaq_library(deltaq_base USES deltaq_messages absl::cord absl::strings)
# Without the definitions that its target would put on every file here.
target_link_libraries(deltaq_base PRIVATE $<LINK_ONLY:PkgConfig::UTF8PROC>)
target_include_directories(deltaq_base PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

if(DELTAQ_PROGRAMS)
  add_subdirectory(postgres)
  add_subdirectory(toml)
endif()
