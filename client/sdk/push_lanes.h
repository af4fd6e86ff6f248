#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "client/sdk/lane.h"

namespace deltaq {

// Merges the LUWs of concurrent callers into messages. A caller who finds a
// free lane sends at once, on its own thread. The others wait in line; the
// first of them inherits the next free lane, and takes the rest along.
// Thread-safe.
class PushLanes {
 public:
  static constexpr size_t kMessageLuws = 1'000;

  explicit PushLanes(std::shared_ptr<Connection> connection);

  // Sends parcels that fit in one message, in order, and sets their results.
  // Returns the error that they all share if the message got no answer.
  absl::Status Send(std::span<Parcel> parcels);

 private:
  struct Caller;

  std::unique_ptr<Lane> TakeLane(const Caller& caller);
  std::vector<Caller*> TakeAlong(Caller& leader);
  void PassOn(std::unique_ptr<Lane> lane);
  static void SendTogether(Lane& lane, std::span<Caller* const> callers);

  const std::shared_ptr<Connection> connection_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
  size_t busy_ = 0;
  std::deque<Caller*> line_;
};

}  // namespace deltaq
