#include "server/service/threads.h"

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <csignal>

namespace deltaq::server {

namespace asio = boost::asio;

struct Threads::State {
  static constexpr size_t kMonitorThreads = 4;

  explicit State(size_t threads)
      : pools{asio::thread_pool(threads), asio::thread_pool(threads),
              asio::thread_pool(threads), asio::thread_pool(kMonitorThreads),
              asio::thread_pool(threads)} {}

  asio::io_context events;
  // Indexed by Pool.
  std::array<asio::thread_pool, 5> pools;
};

Threads::Threads(size_t threads_per_pool)
    : state_(std::make_unique<State>(threads_per_pool)) {}

Threads::~Threads() { Join(); }

void Threads::Post(Pool pool, Task task) {
  asio::post(state_->pools[static_cast<size_t>(pool)], std::move(task));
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
  for (asio::thread_pool& pool : state_->pools) {
    pool.join();
  }
}

}  // namespace deltaq::server
