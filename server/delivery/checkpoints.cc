#include "server/delivery/checkpoints.h"

#include <algorithm>

namespace deltaq::server {
namespace {

uint64_t EpochOf(const stored::Epochs& epochs, Position position) {
  const auto& list = epochs.epochs();
  const auto later = std::partition_point(
      list.begin(), list.end(), [position](const stored::Epochs::Epoch& epoch) {
        return epoch.first_position() <= Number(position);
      });
  return later == list.begin() ? 0 : std::prev(later)->id();
}

}  // namespace

v1::Checkpoint MakeCheckpoint(const stored::Epochs& epochs,
                              const std::string& subscription, RequestId init,
                              Position position) {
  v1::Checkpoint checkpoint;
  checkpoint.set_subscription(subscription);
  checkpoint.set_init(Number(init));
  checkpoint.set_epoch(EpochOf(epochs, position));
  checkpoint.set_position(Number(position));
  return checkpoint;
}

v1::Standing StandingOf(const v1::Checkpoint& checkpoint,
                        const std::string& subscription,
                        const stored::Pointer& pointer,
                        const stored::Epochs& epochs, Position head) {
  const Position position{checkpoint.position()};
  if (position > head || checkpoint.epoch() != EpochOf(epochs, position)) {
    return v1::STANDING_OTHER_HISTORY;
  }
  if (checkpoint.subscription() != subscription || checkpoint.init() == 0) {
    return v1::STANDING_OTHER_INIT;
  }
  const stored::Request& open = pointer.open();
  if (open.delivered() && checkpoint.init() == open.init() &&
      checkpoint.position() == open.end()) {
    return v1::STANDING_AT_OPEN_REQUEST;
  }
  if (checkpoint.init() != pointer.init()) {
    return v1::STANDING_OTHER_INIT;
  }
  if (checkpoint.position() == pointer.position()) {
    return v1::STANDING_AT_POINTER;
  }
  return checkpoint.position() < pointer.position() ? v1::STANDING_BEHIND
                                                    : v1::STANDING_AHEAD;
}

}  // namespace deltaq::server
