#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/tls.h"
#include "server/service/service.h"

namespace deltaq::server {

struct GrpcOptions {
  // A numeric HOST:PORT. Port 0 picks a free port.
  std::string listen;
  std::optional<TlsSettings> tls;
  // As in Limits.
  size_t max_message_bytes = 0;
  size_t max_large_message_bytes = 0;
  size_t max_values_of_large_message = 0;
  // As in CallLimits. It sizes gRPC's own buffers.
  size_t max_received_bytes = 0;
};

// Offers the Service over gRPC, together with the standard reflection and
// health services.
class GrpcServer {
 public:
  // REQUIRES: `service` outlives this object.
  GrpcServer(Service& service, const GrpcOptions& options);
  ~GrpcServer();

  // Starts listening, and returns the port. Fails if it cannot listen, or if
  // the TLS settings are unusable.
  absl::StatusOr<int> Start();

  // Copies the service's readiness into the health service. Never blocks.
  void UpdateHealth();

  // Closes every connection. Tasks of calls may still be running afterwards.
  // REQUIRES: Service::Stop has returned, so that clients have their errors.
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
