deltaq_library(deltaq_tables USES deltaq_load deltaq_sql)
