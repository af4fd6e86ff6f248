#include "server/rpc/threads.h"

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
  explicit State(size_t threads)
      : lanes{asio::thread_pool(threads), asio::thread_pool(threads),
              asio::thread_pool(threads), asio::thread_pool(threads)} {}

  asio::io_context events;
  // By Lane.
  std::array<asio::thread_pool, 4> lanes;
};

Threads::Threads(size_t threads_per_lane)
    : state_(std::make_unique<State>(threads_per_lane)) {}

Threads::~Threads() { Join(); }

void Threads::Post(Lane lane, Task task) {
  asio::post(state_->lanes[static_cast<size_t>(lane)], std::move(task));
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

void Threads::Run(const Task& started) {
  asio::signal_set signals(state_->events, SIGTERM, SIGINT);
  signals.async_wait(
      [this](const boost::system::error_code&, int) { state_->events.stop(); });
  started();
  state_->events.run();
}

// The engines' lane comes last, since calls on the others may wait for it.
void Threads::Join() {
  for (asio::thread_pool& lane : state_->lanes) {
    lane.join();
  }
}

}  // namespace deltaq::server
