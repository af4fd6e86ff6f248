deltaq_library(deltaq_files USES deltaq_text deltaq_toml)
