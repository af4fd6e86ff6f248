#pragma once

#include <functional>
#include <vector>

#include "base/mutex.h"
#include "server/commit/environment.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Runs work that a source system must finish, one step to a task. A step that
// meets passing trouble, such as a write stall, is tried again after the next
// Resume. Thread-safe, and no method blocks.
class BackgroundWork {
 public:
  struct Work {
    // Returns whether there is more to do. It keeps the source system alive.
    std::function<absl::StatusOr<bool>()> step;
    // Optional. Is called before each pause.
    std::function<void()> on_pause;
    // Optional. Its error is lasting, or else the store has closed.
    std::function<void(const absl::Status&)> on_end;
  };

  BackgroundWork(const Environment& environment,
                 const storage::ClaimedStore& store)
      : environment_(environment), store_(store) {}

  void Run(Work work);
  // Call this once a second, and once the store has closed.
  void Resume();
  // Why some work has paused and not moved on since, if any has.
  absl::Status trouble();

 private:
  struct Job {
    Work work;
    bool is_held_up = false;
  };

  void Post(std::shared_ptr<Job> job);
  void Step(std::shared_ptr<Job> job);
  // Returns false if the job must end instead.
  bool Pause(const std::shared_ptr<Job>& job, const absl::Status& failure);

  const Environment& environment_;
  const storage::ClaimedStore& store_;
  Mutex mutex_;
  std::vector<std::shared_ptr<Job>> paused_ ABSL_GUARDED_BY(mutex_);
  size_t held_up_jobs_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status last_failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
