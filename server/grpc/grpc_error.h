#pragma once

#include "absl/status/status.h"
#include "grpcpp/server_context.h"

namespace deltaq::server {

// Returns the gRPC status that ends a call. For an error, it also adds the
// reason and the details to the call's trailing metadata. Long text is
// shortened, because a stock client accepts only 8 KiB of metadata.
grpc::Status ToGrpcStatus(const absl::Status& status,
                          grpc::ServerContextBase& context);

}  // namespace deltaq::server
