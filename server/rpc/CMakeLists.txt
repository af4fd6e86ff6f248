find_package(Boost 1.81 REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)

deltaq_library(deltaq_rpc PCH grpc
  USES deltaq_access deltaq_cluster Boost::headers gRPC::grpc++ gRPC::grpc++_reflection spdlog::spdlog)
