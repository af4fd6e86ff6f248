#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace deltaq::server {

// Who waits for a change of what. Thread-safe.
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

  std::mutex mutex_;
  std::map<std::string, List> lists_;
};

}  // namespace deltaq::server
