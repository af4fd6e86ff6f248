pkg_check_modules(LIBPQ REQUIRED IMPORTED_TARGET GLOBAL libpq)

# A target of its own, so that the SDK does not link libpq.
deltaq_library(deltaq_pq USES deltaq_base PkgConfig::LIBPQ)
