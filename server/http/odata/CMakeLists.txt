deltaq_library(deltaq_odata_service USES deltaq_http PkgConfig::PUGIXML)
