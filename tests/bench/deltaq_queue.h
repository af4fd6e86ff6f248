#pragma once

#include <cstddef>
#include <string>

#include "deltaq/consumer.h"
#include "deltaq/producer.h"
#include "tests/bench/queue.h"

namespace deltaq::bench {

// deltaqd through the public SDK, with one client for all threads. The
// DataSources are items0, items1... and pushes go to each in turn. The
// subscriptions are reader0, reader1... and each has the first DataSource.
class DeltaQueue : public Queue {
 public:
  struct Shape {
    bool state = false;
    size_t sources = 1;
    size_t subscriptions = 1;
  };

  DeltaQueue(const std::string& address, Shape shape);

  void Create() override;
  Pusher NewPusher() override;
  Tally Drain() override;
  Waiter NewWaiter() override;

  Consumer NewConsumer(size_t subscription) const;

  // Reads and acknowledges one request, if there is one. Calls `on_read` in
  // between.
  static bool Pull(Consumer& consumer, const OpenOptions& options, Tally& tally,
                   const std::function<void()>& on_read = {});

 private:
  Shape shape_;
  Client client_;
  Producer producer_;
};

}  // namespace deltaq::bench
