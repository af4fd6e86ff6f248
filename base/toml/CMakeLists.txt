find_package(tomlplusplus REQUIRED GLOBAL)

deltaq_library(deltaq_toml USES deltaq_base)
# Its compiled form, without the definitions that its target would put on every file here.
target_link_libraries(deltaq_toml PRIVATE $<LINK_ONLY:tomlplusplus::tomlplusplus>)
