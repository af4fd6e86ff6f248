#pragma once

#include <cstddef>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace deltaq {

class ServerPool;
class Endpoint;

// Decides whether a failed call is tried again, and waits between attempts.
class Retry {
 public:
  explicit Retry(ServerPool& pool, std::stop_token stop = {});

  // Takes the error of an attempt. Waits and returns OK if another attempt is
  // due, and otherwise returns the error for the caller.
  absl::Status After(const Endpoint& endpoint, const absl::Status& error);

  // Restarts the time allowed for retries. Call it when the call makes
  // progress.
  void Reset() { failures_ = 0; }

 private:
  ServerPool& pool_;
  std::stop_token stop_;
  size_t failures_ = 0;
  absl::Time first_failure_;
};

// Remembers whether some attempt of a push may have stored its LUWs.
class OutcomeTracker {
 public:
  // Takes the error of an attempt that was sent in full.
  void Note(const absl::Status& error);

  bool maybe_stored() const { return maybe_stored_; }

  // Returns `error`, marked for IsOutcomeUnknown if the LUWs may be stored.
  absl::Status Annotate(const absl::Status& error) const;

 private:
  bool maybe_stored_ = false;
};

// Sleeps for `duration`. Returns false as soon as `stop` is requested.
bool Pause(absl::Duration duration, const std::stop_token& stop);

absl::Status TimeoutError(absl::Duration timeout);

// Returns an idempotency key: 128 random bits that name a producer or a call.
std::string RandomId();

}  // namespace deltaq
