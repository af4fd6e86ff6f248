#pragma once

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"

namespace deltaq::server {

// Accepts gRPC's connections. gRPC's own listener gives up for good once the
// process has run out of descriptors. This one lets connections wait while they
// are short, which also leaves the last ones to the store.
class Listener {
 public:
  // `address` is a numeric HOST:PORT. Port 0 picks a free port.
  static absl::StatusOr<std::unique_ptr<Listener>> Bind(
      const std::string& address);

  // Takes ownership of `socket`.
  explicit Listener(int socket) : socket_(socket) {}
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int socket() const { return socket_; }
  int port() const;

  // Gives each connection's descriptor to `serve`, on a thread of its own.
  void Start(std::function<void(int connection)> serve);

 private:
  const int socket_;
  std::jthread thread_;
};

}  // namespace deltaq::server
