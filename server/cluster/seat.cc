#include "server/cluster/seat.h"

#include <utility>

#include "deltaq/errors.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// Short, since each caller that waits holds a thread of the pool.
constexpr std::chrono::seconds kMaxWaitForLoad(1);
constexpr std::chrono::milliseconds kPauseAfterFailedLoad(500);

}  // namespace

std::shared_ptr<Engine> Seat::engine() const {
  const std::lock_guard lock(mutex_);
  return engine_ != nullptr && !engine_->closed() ? engine_ : nullptr;
}

absl::Status Seat::fault() const {
  const std::lock_guard lock(mutex_);
  return fault_;
}

absl::StatusOr<std::shared_ptr<Engine>> Seat::Load() {
  {
    std::unique_lock lock(mutex_);
    if (!load_ended_.wait_for(lock, kMaxWaitForLoad,
                              [&] { return !loading_; })) {
      return Error(
          Reason::kUnavailable,
          fmt::format("source system {} is being loaded; try again", system_));
    }
    if (vacated_) {
      return NotOwnerError(system_, "");
    }
    if (engine_ != nullptr && !engine_->closed()) {
      return engine_;
    }
    if (std::chrono::steady_clock::now() < no_load_before_) {
      return fault_;
    }
    loading_ = true;
  }
  return Install(Engine::Load(environment_, system_));
}

absl::StatusOr<std::shared_ptr<Engine>> Seat::Install(
    absl::StatusOr<std::shared_ptr<Engine>> loaded) {
  // Destroyed after the lock is released.
  std::shared_ptr<Engine> previous;
  std::unique_lock lock(mutex_);
  loading_ = false;
  load_ended_.notify_all();
  const absl::Status before = std::exchange(fault_, loaded.status());
  if (!loaded.ok()) {
    no_load_before_ = std::chrono::steady_clock::now() + kPauseAfterFailedLoad;
    if (fault_ != before) {
      spdlog::error("cannot load source system {}: {}", system_,
                    MessageOf(fault_));
    }
    return loaded;
  }
  if (vacated_) {
    lock.unlock();
    (*loaded)->Close();
    return NotOwnerError(system_, "");
  }
  previous = std::exchange(engine_, *loaded);
  spdlog::info("{} source system {}", previous ? "reloaded" : "serving",
               system_);
  return loaded;
}

void Seat::Tick() {
  if (!ticking_.exchange(true)) {
    environment_.post([self = shared_from_this()] {
      self->TickNow();
      self->ticking_ = false;
    });
  }
}

void Seat::TickNow() {
  const auto loaded = Load();
  if (!loaded.ok()) {
    return;
  }
  const absl::Status status = (*loaded)->Tick();
  if (!status.ok() && status != tick_status_) {
    spdlog::warn("upkeep of source system {} failed: {}", system_,
                 MessageOf(status));
  }
  tick_status_ = status;
}

void Seat::Vacate() {
  std::unique_lock lock(mutex_);
  vacated_ = true;
  const std::shared_ptr<Engine> last = std::move(engine_);
  // Closing runs replies, which may look for the engine.
  lock.unlock();
  if (last != nullptr) {
    last->Close();
  }
}

}  // namespace deltaq::server
