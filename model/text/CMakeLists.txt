find_package(simdjson REQUIRED GLOBAL)

# A library of its own, since the installed SDK needs none of it.
deltaq_library(deltaq_text USES deltaq_model)
# Without the definitions that its target would put on every file here.
target_link_libraries(deltaq_text PRIVATE $<LINK_ONLY:simdjson::simdjson>)
