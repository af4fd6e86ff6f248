#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "server/cluster/membership.h"
#include "server/engine/engine.h"

namespace deltaq::server {

// A source system during one tenure: one engine after another, each loaded
// when the last has closed. Thread-safe.
class Seat : public std::enable_shared_from_this<Seat> {
 public:
  Seat(Environment environment, std::string system, Tenure tenure)
      : environment_(std::move(environment)),
        system_(std::move(system)),
        tenure_(tenure) {}

  Tenure tenure() const { return tenure_; }

  // Null unless it is open. Never blocks.
  std::shared_ptr<Engine> engine() const;
  // Why the latest load failed, if it did. Never blocks.
  absl::Status fault() const;

  // The open engine, or else a new one.
  absl::StatusOr<std::shared_ptr<Engine>> Load();

  // Posts a Load and the engine's Tick, unless the last ones are still running.
  void Tick();

  // Closes the engine for good. Never blocks.
  void Vacate();

 private:
  absl::StatusOr<std::shared_ptr<Engine>> Install(
      absl::StatusOr<std::shared_ptr<Engine>> loaded);
  void TickNow();

  const Environment environment_;
  const std::string system_;
  const Tenure tenure_;

  std::atomic<bool> ticking_ = false;
  // Of the last tick, so that a lasting failure is logged once.
  absl::Status tick_status_;

  mutable std::mutex mutex_;
  std::condition_variable load_ended_;
  std::shared_ptr<Engine> engine_;
  bool loading_ = false;
  bool vacated_ = false;
  absl::Status fault_;
  std::chrono::steady_clock::time_point no_load_before_;
};

}  // namespace deltaq::server
