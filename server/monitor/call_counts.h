#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace deltaq::server {

// How many gRPC calls have ended, and how long pushes took, for /metrics.
// Thread-safe.
class CallCounts {
 public:
  static constexpr std::array kPushBoundsSeconds = {
      0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
      0.05,    0.1,    0.25,  0.5,    1.0,   2.5,  10.0};

  struct Table {
    std::map<std::pair<std::string_view, absl::StatusCode>, uint64_t> calls;
    // By the first bound that they did not exceed; the last has the others.
    std::array<uint64_t, kPushBoundsSeconds.size() + 1> pushes{};
    double push_seconds = 0;
  };

  // `method` is an RPC's name, such as "Push", in storage that never goes away.
  void Count(std::string_view method, absl::StatusCode code) {
    const std::lock_guard lock(mutex_);
    ++table_.calls[{method, code}];
  }

  // The time from a push message's arrival to its answer.
  void ObservePush(absl::Duration duration) {
    const double seconds = absl::ToDoubleSeconds(duration);
    const auto bucket = std::ranges::lower_bound(kPushBoundsSeconds, seconds) -
                        kPushBoundsSeconds.begin();
    const std::lock_guard lock(mutex_);
    ++table_.pushes[bucket];
    table_.push_seconds += seconds;
  }

  Table Read() const {
    const std::lock_guard lock(mutex_);
    return table_;
  }

 private:
  mutable std::mutex mutex_;
  Table table_;
};

}  // namespace deltaq::server
