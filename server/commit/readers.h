#pragma once

#include <map>
#include <memory>
#include <optional>

#include "absl/time/time.h"
#include "base/mutex.h"
#include "deltaq/ids.h"

namespace deltaq::server {

// Which requests are being read, and which were left half read. Thread-safe.
class Readers {
 public:
  // The request counts as being read for as long as the result is held.
  std::shared_ptr<void> Begin(RequestId request) {
    const MutexLock lock(mutex_);
    std::erase_if(readers_,
                  [](const auto& entry) { return entry.second.expired(); });
    std::shared_ptr<void> reading = readers_[request].lock();
    if (!reading) {
      readers_[request] = reading = std::make_shared<bool>();
    }
    return reading;
  }

  bool IsBeingRead(RequestId request) {
    const MutexLock lock(mutex_);
    const auto found = readers_.find(request);
    return found != readers_.end() && !found->second.expired();
  }

  // Notes that a reader has left before the end. Only the latest requests are
  // remembered.
  void NoteBreak(RequestId request, absl::Time now) {
    constexpr size_t kMaxRemembered = 10'000;
    const MutexLock lock(mutex_);
    breaks_[request] = now;
    if (breaks_.size() > kMaxRemembered) {
      breaks_.erase(breaks_.begin());
    }
  }

  std::optional<absl::Time> LastBreak(RequestId request) {
    const MutexLock lock(mutex_);
    const auto found = breaks_.find(request);
    return found == breaks_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  Mutex mutex_;
  std::map<RequestId, std::weak_ptr<void>> readers_ ABSL_GUARDED_BY(mutex_);
  std::map<RequestId, absl::Time> breaks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
