#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/tls.h"
#include "server/access/tokens.h"
#include "server/monitor/call_counts.h"
#include "server/rpc/backend.h"
#include "server/rpc/rpc_limits.h"

namespace deltaq::server {

struct RpcOptions {
  // A numeric HOST:PORT. Port 0 picks a free one.
  std::string listen;
  std::optional<TlsSettings> tls;
  size_t max_message_bytes = 0;
  RpcLimits limits;
};

// The server's gRPC side: the three services, reflection and health.
class RpcServer {
 public:
  // All three outlive the server, and so do the tasks that it has posted.
  RpcServer(const Backend& backend, const Tokens& tokens, CallCounts& counts,
            const RpcOptions& options);
  ~RpcServer();

  // Returns the port. Fails if it cannot listen there, or if the TLS settings
  // are unusable.
  absl::StatusOr<int> Start();

  // Brings the health service in line with the systems' readiness. Never
  // blocks.
  void ReportHealth();

  // Ends every call with a retryable error and closes every connection, within
  // a second or two. Tasks of calls may still be running afterwards.
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
