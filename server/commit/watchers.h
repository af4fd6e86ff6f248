#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "server/commit/operation.h"

namespace deltaq::server {

// A caller who waits for a change. Neither function may block.
struct Watcher {
  // Is called once, after the commit of the change.
  std::function<void()> wake;
  // Optional. Is called before a commit that queues LUWs. If it returns an
  // operation, that is part of the same commit, and `wake` is never called.
  // The operation prefetches nothing, and waits for no lock.
  std::function<std::optional<Operation>(const Transaction&)> join;
};

// The callers that wait for topics to change. Thread-safe.
class Watchers {
 public:
  // The watch ends at the first change of any topic, or when the result is
  // dropped.
  std::shared_ptr<void> Add(const std::vector<std::string>& topics,
                            Watcher watcher);

  // Passes on the operation of each watcher that joins the transaction.
  void Invite(const std::string& topic, const Transaction& transaction,
              absl::FunctionRef<void(Operation)> join);
  void Wake(const std::string& topic);
  void WakeAll();

 private:
  struct Entry {
    Watcher watcher;
    std::atomic<bool> ended = false;
  };
  using List = std::vector<std::weak_ptr<Entry>>;

  static void WakeEach(const List& list);

  Mutex mutex_;
  std::map<std::string, List> lists_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
