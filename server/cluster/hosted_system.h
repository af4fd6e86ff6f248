#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/cluster/membership.h"
#include "server/engine/engine.h"

namespace deltaq::server {

// A source system that this server hosts, for one term of ownership. It loads
// the system's engine, and loads a new one whenever that has closed.
// Thread-safe. Only Load blocks.
class HostedSystem : public std::enable_shared_from_this<HostedSystem> {
 public:
  HostedSystem(Environment environment, std::string name, OwnershipTerm term)
      : environment_(std::move(environment)),
        name_(std::move(name)),
        term_(term) {}

  OwnershipTerm term() const { return term_; }

  // Returns the engine, or null if none is loaded or it has closed.
  std::shared_ptr<Engine> engine() const;
  // Returns what keeps the system from loading or from working, if anything.
  absl::Status CheckTrouble() const;

  // Returns the engine, after loading a new one if necessary.
  absl::StatusOr<std::shared_ptr<Engine>> Load();

  // Posts a task that calls Load and then the engine's Tick, unless the
  // previous such task is still running.
  void Tick();

  // Closes the engine. From then on, Load fails with kNotOwner.
  void Close();

 private:
  // Keeps the result of a load, and wakes those who wait for it. Returns false
  // if the engine came too late, because Close was called meanwhile.
  bool FinishLoad(const absl::StatusOr<std::shared_ptr<Engine>>& loaded)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void LoadAndTick();

  const Environment environment_;
  const std::string name_;
  const OwnershipTerm term_;

  std::atomic<bool> ticking_ = false;
  // The outcome of the last tick, so that a lasting failure is logged once.
  // Only the task that has set `ticking_` uses it.
  absl::Status tick_status_;

  mutable Mutex mutex_;
  Condition load_finished_;
  std::shared_ptr<Engine> engine_ ABSL_GUARDED_BY(mutex_);
  bool loading_ ABSL_GUARDED_BY(mutex_) = false;
  std::chrono::steady_clock::time_point load_began_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status load_status_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point no_load_before_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
