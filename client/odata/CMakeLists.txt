pkg_check_modules(CURL REQUIRED IMPORTED_TARGET GLOBAL libcurl)
pkg_check_modules(PUGIXML REQUIRED IMPORTED_TARGET GLOBAL pugixml)

deltaq_library(deltaq_odata USES deltaq_text deltaq_toml PkgConfig::CURL PkgConfig::PUGIXML)
# Without the definitions that its target would put on every file here.
target_link_libraries(deltaq_odata PRIVATE $<LINK_ONLY:simdjson::simdjson>)
