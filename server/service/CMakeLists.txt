find_package(Boost 1.81 REQUIRED CONFIG GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

deltaq_library(deltaq_service_layer USES deltaq_access deltaq_cluster Boost::headers spdlog::spdlog)
