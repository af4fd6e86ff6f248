#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "server/monitor/monitor.h"

namespace deltaq::server {

struct HttpRequest {
  // HEAD arrives as GET.
  std::string method;
  // Without the query.
  std::string path;
  std::string authorization;
  std::string body;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;
};

// Runs on a thread that may block.
using SlowResponse = std::function<HttpResponse()>;
using HttpAnswer = std::variant<HttpResponse, SlowResponse>;

// Runs on the one thread that serves all connections, and must not block.
using HttpHandler = std::function<HttpAnswer(HttpRequest)>;

// HTTP/1.1, with or without TLS. It bounds the size and time of requests and
// the number of connections, refuses a foreign Host, and gives every response
// the headers that keep a browser from loading or running anything else.
class HttpServer {
 public:
  class State;

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const MonitorOptions& options, HttpHandler handler);

  explicit HttpServer(std::unique_ptr<State> state);
  ~HttpServer();

  std::string address() const;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
