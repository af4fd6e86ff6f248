#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/mutex.h"

namespace deltaq::server {

// Counts the calls that have ended, and how long pushes took, for the metrics.
// Thread-safe.
class CallCounts {
 public:
  // The upper bounds of the buckets of the push histogram.
  static constexpr std::array kPushBoundsSeconds = {
      0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
      0.05,    0.1,    0.25,  0.5,    1.0,   2.5,  10.0};

  struct Totals {
    // The number of calls for each method and outcome.
    std::map<std::pair<std::string_view, absl::StatusCode>, uint64_t> calls;
    // The number of pushes in each bucket. The last bucket has no upper bound.
    std::array<uint64_t, kPushBoundsSeconds.size() + 1> pushes{};
    double push_seconds = 0;
  };

  // REQUIRES: the text of `method` outlives this object.
  void AddCall(std::string_view method, absl::StatusCode code) {
    const MutexLock lock(mutex_);
    ++totals_.calls[{method, code}];
  }

  // `duration` is the time from a push message's arrival to its answer.
  void AddPush(absl::Duration duration) {
    const double seconds = absl::ToDoubleSeconds(duration);
    const auto bucket = std::ranges::lower_bound(kPushBoundsSeconds, seconds) -
                        kPushBoundsSeconds.begin();
    const MutexLock lock(mutex_);
    ++totals_.pushes[bucket];
    totals_.push_seconds += seconds;
  }

  Totals totals() const {
    const MutexLock lock(mutex_);
    return totals_;
  }

 private:
  mutable Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
