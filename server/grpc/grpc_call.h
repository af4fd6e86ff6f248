#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "google/protobuf/descriptor.h"
#include "grpcpp/generic/async_generic_service.h"
#include "server/grpc/parsed_size.h"
#include "server/service/service.h"

namespace deltaq::server {

// The descriptors of the Producer, Consumer and Admin services.
std::vector<const google::protobuf::ServiceDescriptor*> ServiceDescriptors();

// Hands each gRPC call to the Service.
//
// It takes the place of generated code, and treats every call as a stream of
// bytes in both directions, which is what any kind of RPC is on the wire. That
// way a caller is authenticated before a message is read, parsing stays off
// gRPC's few threads, and a malformed message gets an error that says so.
class GrpcDispatcher : public grpc::CallbackGenericService {
 public:
  GrpcDispatcher(Service& service, ParseLimits limits);

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

 private:
  Service& service_;
  const ParseLimits limits_;
  // Maps a path such as "/deltaq.v1.Producer/Push" to the method's name.
  std::map<std::string, std::string_view> methods_;
};

}  // namespace deltaq::server
