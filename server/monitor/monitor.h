#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/tls.h"
#include "server/access/tokens.h"
#include "server/cluster/systems.h"
#include "server/monitor/call_counts.h"
#include "storage/store.h"

namespace deltaq::server {

class HttpServer;

struct MonitorOptions {
  // HOST:PORT. Port 0 picks a free one.
  std::string listen;
  // The names, without a port, under which clients may ask for this server,
  // besides the address that they reach it at and, on loopback, localhost.
  std::vector<std::string> hosts;
  // Serves HTTPS instead of HTTP.
  std::optional<TlsSettings> tls;
};

// What the monitor reads. Whatever it points to outlives the monitor.
struct Monitored {
  Systems* systems = nullptr;
  const Tokens* tokens = nullptr;
  const storage::Store* store = nullptr;
  const ByteBudget* budget = nullptr;
  const CallCounts* calls = nullptr;
  // As in DescribeServerResponse.
  std::string version;
  std::string store_kind;
};

// The answer to the RPC of that name, before any scope applies. Never blocks.
v1::DescribeServerResponse DescribeServer(const Monitored& monitored);

// The server's HTTP side: the web monitor, /metrics, /healthz and /readyz. It
// runs on threads of its own, and changes nothing.
class Monitor {
 public:
  // Fails if it cannot listen, or if the TLS settings are unusable.
  static absl::StatusOr<std::unique_ptr<Monitor>> Start(
      const MonitorOptions& options, Monitored monitored);

  explicit Monitor(std::unique_ptr<HttpServer> server);
  // Drops every connection, and waits for the reads that are under way.
  ~Monitor();

  // HOST:PORT, with the port that was picked.
  std::string address() const;

 private:
  std::unique_ptr<HttpServer> server_;
};

}  // namespace deltaq::server
