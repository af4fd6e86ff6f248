#include "client/sdk/push_lanes.h"

#include <semaphore.h>

#include "client/sdk/packing.h"

namespace deltaq {
namespace {

// A message costs far more than a small LUW in it, so small LUWs do best in one
// lane, whose next message fills while the last is on its way. Large ones gain
// from being checked side by side.
constexpr size_t kLanesForSmallLuws = 1;
constexpr size_t kLanesForLargeLuws = 4;
constexpr size_t kLargeLuwBytes = 16 << 10;

}  // namespace

struct PushLanes::Caller {
  explicit Caller(std::span<Parcel> own) : parcels(own) {
    for (const Parcel& parcel : parcels) {
      bytes += parcel.bytes;
    }
    sem_init(&woken, 0, 0);
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() { sem_destroy(&woken); }

  void Sleep() {
    while (sem_wait(&woken) != 0) {
    }
  }
  // The caller may be gone as soon as this is called.
  void Wake() { sem_post(&woken); }

  std::span<Parcel> parcels;
  size_t bytes = 0;
  // It is woken with either a lane, or its results and this status.
  std::unique_ptr<Lane> lane;
  absl::Status status;
  // Not std::binary_semaphore, which spins, and in GCC 12 can miss a release.
  sem_t woken{};
};

PushLanes::PushLanes(std::shared_ptr<Connection> connection)
    : connection_(std::move(connection)) {}

absl::Status PushLanes::Send(std::span<Parcel> parcels) {
  Caller self(parcels);
  std::unique_lock lock(mutex_);
  self.lane = TakeLane(self);
  if (!self.lane) {
    line_.push_back(&self);
    lock.unlock();
    self.Sleep();
    if (!self.lane) {
      return self.status;
    }
    lock.lock();
  }
  const std::vector<Caller*> callers = TakeAlong(self);
  lock.unlock();

  SendTogether(*self.lane, callers);
  PassOn(std::move(self.lane));
  for (Caller* other : std::span(callers).subspan(1)) {
    other->Wake();
  }
  return self.status;
}

std::unique_ptr<Lane> PushLanes::TakeLane(const Caller& caller) {
  if (busy_ >= (caller.bytes < kLargeLuwBytes ? kLanesForSmallLuws
                                              : kLanesForLargeLuws)) {
    return nullptr;
  }
  ++busy_;
  if (idle_.empty()) {
    return std::make_unique<Lane>(*connection_);
  }
  std::unique_ptr<Lane> lane = std::move(idle_.back());
  idle_.pop_back();
  return lane;
}

std::vector<PushLanes::Caller*> PushLanes::TakeAlong(Caller& leader) {
  std::vector<Caller*> callers = {&leader};
  size_t bytes = leader.bytes;
  size_t luws = leader.parcels.size();
  while (!line_.empty()) {
    bytes += line_.front()->bytes;
    luws += line_.front()->parcels.size();
    if (bytes > kMessageBytes || luws > kMessageLuws) {
      break;
    }
    callers.push_back(line_.front());
    line_.pop_front();
  }
  return callers;
}

void PushLanes::PassOn(std::unique_ptr<Lane> lane) {
  std::unique_lock lock(mutex_);
  if (line_.empty()) {
    --busy_;
    idle_.push_back(std::move(lane));
    return;
  }
  Caller* heir = line_.front();
  line_.pop_front();
  lock.unlock();
  heir->lane = std::move(lane);
  heir->Wake();
}

void PushLanes::SendTogether(Lane& lane, std::span<Caller* const> callers) {
  std::vector<Parcel*> parcels;
  parcels.reserve(callers.size());
  for (Caller* caller : callers) {
    for (Parcel& parcel : caller->parcels) {
      parcels.push_back(&parcel);
    }
  }
  const absl::Status status = lane.Send(parcels);
  if (status.ok()) {
    return;
  }
  // A message can be refused whole for one LUW, such as one that the token does
  // not cover. That must not fail the other callers.
  if (callers.size() > 1 && !IsRetryable(status) && !IsOutcomeUnknown(status)) {
    for (size_t i = 0; i < callers.size(); ++i) {
      SendTogether(lane, callers.subspan(i, 1));
    }
    return;
  }
  for (Parcel* parcel : parcels) {
    parcel->result = status;
  }
  for (Caller* caller : callers) {
    caller->status = status;
  }
}

}  // namespace deltaq
