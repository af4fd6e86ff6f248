#pragma once

// The systems under test, each through its native client. They throw on errors.

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "tests/bench/sales_item.h"

namespace deltaq::bench {

// Returns when the server has acknowledged all of the items. For one thread.
using Pusher = std::function<void(ItemRange items)>;
// Waits for the next items and reads them. Calls `on_read` before it
// acknowledges them.
using Waiter =
    std::function<void(Tally&, const std::function<void()>& on_read)>;

class Queue {
 public:
  virtual ~Queue() = default;

  // Creates the queue and its consumer on an empty server.
  virtual void Create() = 0;
  virtual Pusher NewPusher() = 0;
  // Reads and acknowledges all that waits.
  virtual Tally Drain() = 0;
  // Is empty for a system whose consumers are not measured while they wait.
  virtual Waiter NewWaiter() { return {}; }
};

// `blobs`: one entry a push, not one an item.
std::unique_ptr<Queue> RedisQueue(const std::string& address, bool blobs);
// `state`: upserts into a table whose triggers write the queue.
std::unique_ptr<Queue> PostgresQueue(const std::string& url, bool state);
std::unique_ptr<Queue> NatsQueue(const std::string& address);

}  // namespace deltaq::bench
