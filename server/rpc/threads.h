#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "absl/time/time.h"

namespace deltaq::server {

// Each kind of blocking work has threads of its own. So status is answered
// while writes are stalled, and no call can take the thread of a task that it
// waits for.
enum class Lane : uint8_t {
  kPush,
  // Other calls that may wait for a commit.
  kChange,
  kInspect,
  // What engines post.
  kEngine,
};

// The server's timers, signals and threads for blocking work. Thread-safe.
class Threads {
 public:
  using Task = std::function<void()>;

  explicit Threads(size_t threads_per_lane);
  // Joins.
  ~Threads();

  void Post(Lane lane, Task task);

  // The task runs within Run, and must not block. Dropping the result cancels
  // it, unless it is already due.
  [[nodiscard]] std::shared_ptr<void> After(absl::Duration delay, Task task);
  // As After, again and again until Run returns.
  void Every(absl::Duration interval, Task task);

  // Calls `started`, and runs timers until SIGTERM or SIGINT arrives.
  void Run(const Task& started);

  // Waits until every lane is idle. Tasks posted later never run.
  void Join();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace deltaq::server
