#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/daemon/config.h"

namespace deltaq::server {

// The address that a listener binds. A host name is resolved to its first
// address only. Given several, gRPC would silently settle for those that
// another server has left free.
struct ListenAddress {
  std::string ToString() const { return host + ":" + std::to_string(port); }

  // Numeric, and in brackets if it is IPv6.
  std::string host;
  int port = 0;
};

struct ListenAddresses {
  ListenAddress grpc;
  ListenAddress http;
  std::optional<ListenAddress> gateway;
};

// Refuses to listen beyond loopback unless calls are encrypted and callers
// authenticated, or the operator has said that they need not be.
absl::StatusOr<ListenAddresses> ResolveAddresses(const Config& config);

}  // namespace deltaq::server
