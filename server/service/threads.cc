#include "server/service/threads.h"

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>

#include "base/worker_pool.h"

namespace deltaq::server {

namespace asio = boost::asio;

struct Threads::State {
  static constexpr size_t kMonitorThreads = 4;
  // For each pool.
  static constexpr size_t kMaxExtraThreads = 512;

  explicit State(size_t threads)
      : spare(threads),
        pools{WorkerPool(threads), WorkerPool(threads), WorkerPool(threads),
              WorkerPool(kMonitorThreads), WorkerPool(threads)} {}

  asio::io_context events;
  // They outlive the pools, whose tasks wait for them.
  WorkerPool spare;
  // Indexed by Pool.
  std::array<WorkerPool, 5> pools;
};

Threads::Threads(size_t threads_per_pool)
    : state_(std::make_unique<State>(threads_per_pool)) {}

Threads::~Threads() { Join(); }

void Threads::Post(Pool pool, Task task) {
  state_->pools[static_cast<size_t>(pool)].Post(std::move(task));
}

void Threads::RunBoth(const Task& first, const Task& second) {
  state_->spare.RunBoth(first, second);
}

void Threads::AllowExtraThreads(bool allow) {
  const size_t most = allow ? State::kMaxExtraThreads : 0;
  state_->spare.AllowExtraThreads(most);
  for (WorkerPool& pool : state_->pools) {
    pool.AllowExtraThreads(most);
  }
}

std::shared_ptr<void> Threads::After(absl::Duration delay, Task task) {
  auto timer = std::make_shared<asio::steady_timer>(
      state_->events, absl::ToChronoNanoseconds(delay));
  timer->async_wait(
      [task = std::move(task)](const boost::system::error_code& cancelled) {
        if (!cancelled) {
          task();
        }
      });
  return timer;
}

void Threads::Every(absl::Duration interval, Task task) {
  auto timer = std::make_shared<asio::steady_timer>(
      state_->events, absl::ToChronoNanoseconds(interval));
  timer->async_wait([this, timer, interval,
                     task = std::move(task)](const boost::system::error_code&) {
    task();
    Every(interval, task);
  });
}

void Threads::RunUntilSignal(const Task& started) {
  asio::signal_set signals(state_->events, SIGTERM, SIGINT);
  signals.async_wait(
      [this](const boost::system::error_code&, int) { state_->events.stop(); });
  started();
  state_->events.run();
}

// The engines' pool comes last, since calls on the others may wait for it.
void Threads::Join() {
  for (WorkerPool& pool : state_->pools) {
    pool.Join();
  }
}

}  // namespace deltaq::server
