find_package(spdlog REQUIRED)

deltaq_library(deltaq_cluster USES deltaq_engine deltaq_model deltaq_postgres spdlog::spdlog)
