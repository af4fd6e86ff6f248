#pragma once

// What http_server.cc needs of the connections that it accepts.

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "server/http/http_server.h"

namespace deltaq::server {

// What the connections of one server share. One thread runs `io`, and does all
// work on their sockets. Only that thread uses the members without a guard.
struct HttpConnections {
  // The functions that close some connections, oldest first.
  using Closers = std::map<uint64_t, std::function<void()>>;

  HttpSite site;
  // In lower case.
  std::vector<std::string> hosts;
  std::optional<boost::asio::ssl::context> tls;

  std::atomic<int> count = 0;
  uint64_t last_number = 0;
  // The connections that wait for their clients to send something.
  Closers idle;
  // Those whose requests are being handled.
  Closers busy;

  Mutex mutex;
  Condition handler_ended;
  int running_handlers ABSL_GUARDED_BY(mutex) = 0;
  bool stopping ABSL_GUARDED_BY(mutex) = false;

  // It holds connections, which use the members above until they are destroyed.
  boost::asio::io_context io{1};
};

// Serves requests on the socket until either side closes it.
void ServeConnection(HttpConnections& shared,
                     boost::asio::ip::tcp::socket socket);

// Returns the host in lower case, and an IPv6 address without its brackets.
std::string HostWithoutPort(std::string_view authority);

}  // namespace deltaq::server
