pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(ODBC REQUIRED IMPORTED_TARGET odbc)

deltaq_library(deltaq_sql USES deltaq_model deltaq_pq PkgConfig::SQLITE PkgConfig::ODBC)
