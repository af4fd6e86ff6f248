#pragma once

#include "absl/status/status.h"
#include "grpcpp/server_context.h"

namespace deltaq::server {

// The status to end a call with. Adds an error's reason and details to the
// call's trailing metadata, all within the 8 KiB that a stock client accepts.
grpc::Status ToGrpcStatus(const absl::Status& status,
                          grpc::ServerContextBase& context);

}  // namespace deltaq::server
