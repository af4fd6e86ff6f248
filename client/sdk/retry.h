#pragma once

#include <cstddef>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace deltaq {

class Connection;
class Endpoint;

// Decides whether one call is tried again, and paces its tries.
class Retry {
 public:
  explicit Retry(Connection& connection, std::stop_token stop = {});

  // Takes the error of a try. Returns OK when it is time for the next one, or
  // else the error for the caller.
  absl::Status After(const Endpoint& endpoint, const absl::Status& error);

  // The call got somewhere, and so has its whole patience again.
  void Progressed() { failures_ = 0; }

 private:
  Connection& connection_;
  std::stop_token stop_;
  size_t failures_ = 0;
  absl::Time first_failure_;
};

// Remembers whether some try of a push may have stored its LUWs.
class Doubt {
 public:
  // Takes the error of a try that was sent in full.
  void Note(const absl::Status& error);

  // What the caller is told when the push is given up with `error`.
  absl::Status Qualify(const absl::Status& error) const;

 private:
  bool maybe_stored_ = false;
};

// Sleeps. False if `stop` was requested.
bool Pause(absl::Duration duration, const std::stop_token& stop);

absl::Status TimeoutError(absl::Duration timeout);

// For what must be recognised when it is sent again: a producer, or a call.
std::string RandomId();

}  // namespace deltaq
