#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/access/tls.h"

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

struct HttpRequest {
  // A HEAD request arrives as GET.
  std::string method;
  // The target without its query.
  std::string path;
  // The client's address.
  std::string peer;
  std::string authorization;
  std::string body;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;
};

// Sends the response to one request. Call it once, from any thread. It never
// blocks.
using HttpResponder = std::function<void(HttpResponse)>;

// Runs on the one thread that serves all connections, and must not block.
using HttpHandler = std::function<void(HttpRequest, HttpResponder)>;

// An HTTP/1.1 server, with or without TLS. It limits the size and duration of
// requests and the number of connections, and refuses an unknown Host. Every
// response gets the headers that keep a browser from loading or running
// anything from elsewhere.
class HttpServer {
 public:
  class State;

  // Fails if it cannot listen, or if the TLS settings are unusable.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const HttpOptions& options, HttpHandler handler);

  explicit HttpServer(std::unique_ptr<State> state);
  // Closes every connection.
  // REQUIRES: every HttpResponder has been destroyed.
  ~HttpServer();

  // Returns HOST:PORT, with the port that was picked.
  std::string address() const;

  // After this returns, the handler is not called again, and responses are
  // dropped.
  void Stop();

 private:
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
