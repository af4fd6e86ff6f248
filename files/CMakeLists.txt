pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET GLOBAL libarchive)
pkg_check_modules(EXPAT REQUIRED IMPORTED_TARGET GLOBAL expat)
pkg_check_modules(ZLIB_FOR_FILES REQUIRED IMPORTED_TARGET GLOBAL zlib)

deltaq_library(deltaq_files USES deltaq_arrow deltaq_text deltaq_toml)
target_link_libraries(deltaq_files PRIVATE
  PkgConfig::ARCHIVE PkgConfig::EXPAT PkgConfig::ZLIB_FOR_FILES PkgConfig::ZSTD)
