deltaq_library(deltaq_gateway USES deltaq_http deltaq_odata_service deltaq_files)

file(READ openapi.json openapi)
string(REPLACE "@VERSION@" ${PROJECT_VERSION} openapi "${openapi}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/server/http/gateway/openapi.inc
  CONTENT "R\"openapi(@openapi@)openapi\"" @ONLY)
