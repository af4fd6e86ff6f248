find_package(tomlplusplus REQUIRED)

deltaq_library(deltaq_files USES deltaq_model)
# Its compiled form, without the definitions that its target would put on every file here.
target_link_libraries(deltaq_files PRIVATE $<LINK_ONLY:tomlplusplus::tomlplusplus>)
