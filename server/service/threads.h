#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/time/time.h"

namespace deltaq::server {

// Each kind of blocking work has a thread pool of its own. Status is therefore
// answered while writes are stalled, and no call can occupy the thread of a
// task that it waits for.
enum class Pool : uint8_t {
  // Push and PushBatches.
  kPush,
  // The other calls that may wait for a commit.
  kChange,
  // The calls that only read.
  kStatus,
  // The web monitor's calls, and the metrics.
  kMonitor,
  // The tasks that engines post.
  kEngine,
};

// The server's thread pools, timers and signal handling. Thread-safe.
class Threads {
 public:
  using Task = std::function<void()>;

  // The monitor's pool has a small fixed size instead.
  explicit Threads(size_t threads_per_pool);
  // Calls Join.
  ~Threads();

  // Runs `task` on a thread of `pool`, where it may block.
  void Post(Pool pool, Task task);

  // Runs `first` on a spare thread and `second` on this one, and waits for
  // both. REQUIRES: this is a thread of a pool, and `first` waits for no other
  // task.
  void RunBoth(const Task& first, const Task& second);

  // While this is on, a task that finds its pool busy gets a further thread, up
  // to a limit. So calls that hang on one database do not hold up the others'.
  void AllowExtraThreads(bool allow);

  // Runs `task` after `delay`, on the thread that is in RunUntilSignal.
  // Destroying the result cancels the task, unless it is already due.
  // REQUIRES: `task` does not block.
  [[nodiscard]] std::shared_ptr<void> After(absl::Duration delay, Task task);
  // Like After, but repeats the task for as long as timers run.
  void Every(absl::Duration interval, Task task);

  // Calls `started`, and then runs timers until SIGTERM or SIGINT arrives.
  void RunUntilSignal(const Task& started);

  // Waits until every pool is idle. Tasks that are posted later never run.
  void Join();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
