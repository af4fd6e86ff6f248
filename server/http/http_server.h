#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/tls.h"
#include "server/http/exchange.h"

namespace deltaq::server {

struct HttpOptions {
  // HOST:PORT. Port 0 picks a free port.
  std::string listen;
  // The names, without a port, that the Host header may hold. The address that
  // the client connected to is always accepted, and so is localhost on
  // loopback.
  std::vector<std::string> hosts;
  // With this, the server speaks HTTPS instead of HTTP.
  std::optional<TlsSettings> tls;
};

// What one port serves.
struct HttpSite {
  // Runs on a thread of its own for each request, and may block.
  std::function<void(HttpExchange&)> handle;
  // Words the refusal of a request that never reaches `handle`.
  std::function<HttpResponse(unsigned status, std::string_view message)> refuse;
  int max_connections = 0;
  // How long a client may keep the next piece of a body waiting, in either
  // direction.
  std::chrono::seconds patience{};
};

// An HTTP/1.1 server, with or without TLS. It limits the size of headers, the
// time that clients take and the number of connections, and refuses an unknown
// Host. Every response gets the headers that keep a browser from loading or
// running anything from elsewhere.
class HttpServer {
 public:
  class State;

  // Fails if it cannot listen, or if the TLS settings are unusable.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const HttpOptions& options, HttpSite site);

  explicit HttpServer(std::unique_ptr<State> state);
  // Closes every connection, and waits for the handlers that are running.
  ~HttpServer();

  // Returns HOST:PORT, with the port that was picked.
  std::string address() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
