deltaq_library(deltaq_grpc PCH grpc
  USES deltaq_service_layer deltaq_services gRPC::grpc++ gRPC::grpc++_reflection)
