#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/odata/settings.h"

namespace deltaq::odata {

struct Response {
  int64_t status = 0;
  // Decompressed.
  std::string body;
  // All Preference-Applied headers, in lower case.
  std::string applied_preferences;
};

// Sends GET requests to the origin of one address and to no other, with its
// credentials and the cookies that it has set. Not thread-safe.
class HttpClient {
 public:
  // It connects with the first request. `stop` cancels a request within about a
  // second.
  HttpClient(Settings settings, std::stop_token stop);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  const Settings& settings() const { return settings_; }

  // Follows redirects, asks again after a 202, and returns any other response.
  // Trouble that may pass, such as a broken connection, is UNAVAILABLE.
  absl::StatusOr<Response> Get(std::string target,
                               std::vector<std::string> headers);

 private:
  class Transfer;

  const Settings settings_;
  const std::stop_token stop_;
  const std::unique_ptr<Transfer> transfer_;
};

}  // namespace deltaq::odata
