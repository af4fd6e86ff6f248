#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace deltaq::server {

// How many gRPC calls have ended, for /metrics. Thread-safe.
class CallCounts {
 public:
  using Table =
      std::map<std::pair<std::string_view, absl::StatusCode>, uint64_t>;

  // `method` is an RPC's name, such as "Push", in storage that never goes away.
  void Count(std::string_view method, absl::StatusCode code) {
    const std::lock_guard lock(mutex_);
    ++counts_[{method, code}];
  }

  Table Read() const {
    const std::lock_guard lock(mutex_);
    return counts_;
  }

 private:
  mutable std::mutex mutex_;
  Table counts_;
};

}  // namespace deltaq::server
