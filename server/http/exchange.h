#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace deltaq::server {

struct HttpRequest {
  // Returns nothing if there is no such header. `name` is in lower case.
  std::string_view Header(std::string_view name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string_view() : found->second;
  }

  std::string method;
  // The two halves of the target, still percent-encoded.
  std::string path;
  std::string query;
  // The client's address.
  std::string peer;
  bool over_tls = false;
  // By name in lower case. The values of a repeated header are joined by
  // commas.
  std::map<std::string, std::string, std::less<>> headers;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;
};

// One request and its response. It belongs to the thread that handles the
// request, and its methods block.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  virtual const HttpRequest& request() const = 0;

  // Returns the next piece of the body, which is valid until the next call, or
  // nothing at its end. A body that breaks off is an error.
  virtual absl::StatusOr<std::string_view> ReadBody() = 0;

  // Adds a header to the response, whichever that will be.
  virtual void AddHeader(std::string name, std::string value) = 0;

  // Sends a whole response. The answer to HEAD goes without its body.
  // REQUIRES: no response has begun.
  virtual void Respond(HttpResponse response) = 0;

  // These three send a response of unknown length, and fail if the client has
  // left. If the handler returns without EndBody, the client sees it break off.
  virtual absl::Status BeginResponse(HttpResponse head) = 0;
  virtual absl::Status WriteBody(std::string_view bytes) = 0;
  virtual absl::Status EndBody() = 0;

  virtual bool has_begun_response() const = 0;
  virtual bool HasClientLeft() = 0;

  // Returns a function that closes the connection. Any thread may call it at
  // any time, and it does not block.
  virtual std::function<void()> Closer() = 0;
};

// Fails with kLimitExceeded if the body is longer than `max_bytes`.
absl::StatusOr<std::string> ReadWholeBody(HttpExchange& exchange,
                                          size_t max_bytes);

// Returns the status with which the gateway answers an error.
unsigned HttpStatusOf(const absl::Status& error);

}  // namespace deltaq::server
