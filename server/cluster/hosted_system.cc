#include "server/cluster/hosted_system.h"

#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// The wait is short, because each waiting caller holds a thread of a pool.
constexpr std::chrono::seconds kMaxWaitForLoad(1);
constexpr std::chrono::milliseconds kPauseAfterFailedLoad(500);
constexpr std::chrono::seconds kLongestHealthyLoad(5);

absl::Status BeingLoaded(const std::string& system) {
  return Error(
      Reason::kUnavailable,
      fmt::format("source system {} is being loaded; try again", system));
}

}  // namespace

std::shared_ptr<Engine> HostedSystem::engine() const {
  const MutexLock lock(mutex_);
  return engine_ != nullptr && !engine_->closed() ? engine_ : nullptr;
}

absl::Status HostedSystem::CheckTrouble() const {
  {
    const MutexLock lock(mutex_);
    DQ_TRY(load_status_);
    // A system that comes from another server is loading in the usual way.
    const auto patience =
        engine_ == nullptr ? kLongestHealthyLoad : std::chrono::seconds(0);
    if (loading_ && std::chrono::steady_clock::now() - load_began_ > patience) {
      return BeingLoaded(name_);
    }
  }
  const std::shared_ptr<Engine> loaded = engine();
  const absl::Status trouble =
      loaded ? loaded->CheckTrouble() : absl::OkStatus();
  return trouble.ok()
             ? trouble
             : Error(ReasonOf(trouble), fmt::format("source system {}: {}",
                                                    name_, MessageOf(trouble)));
}

absl::StatusOr<std::shared_ptr<Engine>> HostedSystem::Load() {
  std::shared_ptr<Engine> previous;
  {
    const auto deadline = std::chrono::steady_clock::now() + kMaxWaitForLoad;
    const MutexLock lock(mutex_);
    while (loading_ && load_finished_.WaitUntil(mutex_, deadline)) {
    }
    if (loading_) {
      return BeingLoaded(name_);
    }
    if (closed_) {
      return NotOwnerError(name_, "");
    }
    if (engine_ != nullptr && !engine_->closed()) {
      return engine_;
    }
    if (std::chrono::steady_clock::now() < no_load_before_) {
      return load_status_;
    }
    previous = engine_;
    loading_ = true;
    load_began_ = std::chrono::steady_clock::now();
  }
  // It may have closed by itself, and still have callers that wait for a tick.
  if (previous != nullptr) {
    previous->Close();
  }
  auto loaded = Engine::Load(environment_, name_);
  if (!FinishLoad(loaded)) {
    (*loaded)->Close();
    return NotOwnerError(name_, "");
  }
  return loaded;
}

bool HostedSystem::FinishLoad(
    const absl::StatusOr<std::shared_ptr<Engine>>& loaded) {
  // It is destroyed after the lock is released.
  std::shared_ptr<Engine> previous;
  const MutexLock lock(mutex_);
  loading_ = false;
  load_finished_.NotifyAll();
  const absl::Status before = std::exchange(load_status_, loaded.status());
  if (!loaded.ok()) {
    no_load_before_ = std::chrono::steady_clock::now() + kPauseAfterFailedLoad;
    if (load_status_ != before) {
      spdlog::error("cannot load source system {}: {}", name_,
                    MessageOf(load_status_));
    }
    return true;
  }
  if (closed_) {
    return false;
  }
  previous = std::exchange(engine_, *loaded);
  spdlog::info("{} source system {}", previous ? "reloaded" : "serving", name_);
  return true;
}

void HostedSystem::Tick() {
  if (!ticking_.exchange(true)) {
    environment_.post([self = shared_from_this()] {
      self->LoadAndTick();
      self->ticking_ = false;
    });
  }
}

void HostedSystem::LoadAndTick() {
  const auto loaded = Load();
  if (!loaded.ok()) {
    return;
  }
  const absl::Status status = (*loaded)->Tick();
  if (!status.ok() && status != tick_status_) {
    spdlog::warn("upkeep of source system {} failed: {}", name_,
                 MessageOf(status));
  }
  tick_status_ = status;
}

void HostedSystem::Close() {
  std::shared_ptr<Engine> last;
  {
    const MutexLock lock(mutex_);
    closed_ = true;
    last.swap(engine_);
  }
  // This runs outside the lock, because it runs replies that may look for the
  // engine.
  if (last != nullptr) {
    last->Close();
  }
}

}  // namespace deltaq::server
