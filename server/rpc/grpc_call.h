#pragma once

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <string_view>

#include "absl/time/time.h"
#include "base/byte_budget.h"
#include "grpcpp/generic/async_generic_service.h"
#include "server/access/tokens.h"
#include "server/monitor/call_counts.h"
#include "server/rpc/backend.h"
#include "server/rpc/handlers.h"
#include "server/rpc/rpc_limits.h"

namespace deltaq::server {

// A server's open calls. To gRPC, each is a stream of bytes in both directions,
// which on the wire is what every kind of RPC is. So a caller is authenticated
// before any message is read, messages are parsed off gRPC's few threads, and
// one that does not parse gets an error that says so.
//
// Thread-safe. It outlives the gRPC server and every task of a call.
class GrpcCalls {
 public:
  GrpcCalls(const Backend& backend, const Tokens& tokens, CallCounts& counts,
            const RpcLimits& limits);

  // Admits a call and starts its route, or refuses it. `method` lives for ever.
  grpc::ServerGenericBidiReactor* Start(grpc::CallbackServerContext& context,
                                        std::string_view method,
                                        const Route& route);

  // Ends every call, present and future, with a retryable error. Waits up to
  // `patience` for that to be sent.
  void Stop(absl::Duration patience);

 private:
  class Reactor;

  struct Quota {
    std::string_view key;
    ByteBudget calls;
  };

  absl::Status Enter(const std::shared_ptr<Reactor>& call);
  void Leave(const std::shared_ptr<Reactor>& call);

  const Backend& backend_;
  const Tokens& tokens_;
  CallCounts& counts_;
  // By Route::Quota.
  std::array<Quota, 3> quotas_;
  ByteBudget received_bytes_;

  std::mutex mutex_;
  std::condition_variable emptied_;
  bool stopping_ = false;
  // Keeps each call alive until gRPC is done with it.
  std::set<std::shared_ptr<Reactor>> open_;
};

}  // namespace deltaq::server
