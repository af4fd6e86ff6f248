#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"

namespace deltaq::server {

// Wakes the callers that wait for a topic to change. Thread-safe.
class Watchers {
 public:
  // Calls `wake` at the first change of any topic, unless the result is
  // dropped.
  std::shared_ptr<void> Add(const std::vector<std::string>& topics,
                            std::function<void()> wake);

  void Wake(const std::string& topic);
  void WakeAll();

 private:
  struct Watcher {
    std::function<void()> wake;
    std::atomic<bool> woken = false;
  };
  using List = std::vector<std::weak_ptr<Watcher>>;

  static void WakeEach(const List& list);

  Mutex mutex_;
  std::map<std::string, List> lists_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
