#include "client/sdk/push_batcher.h"

#include <semaphore.h>

#include <algorithm>
#include <optional>

#include "client/sdk/packing.h"

namespace deltaq {
namespace {

// A message costs far more than a small LUW in it, so small LUWs do best in one
// stream, whose next message fills while the last is on its way. Large ones
// gain from being checked side by side.
constexpr size_t kStreamsForSmallLuws = 1;
constexpr size_t kStreamsForLargeLuws = 4;
constexpr size_t kLargeLuwBytes = 16 << 10;

}  // namespace

struct PushBatcher::Caller {
  explicit Caller(std::span<EncodedLuw> own) : encoded_luws(own) {
    for (const EncodedLuw& encoded : encoded_luws) {
      bytes += encoded.bytes;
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

  bool NamesAnyOf(
      const google::protobuf::RepeatedPtrField<std::string>& sources) const {
    return std::ranges::any_of(encoded_luws, [&](const EncodedLuw& encoded) {
      return std::ranges::any_of(
          encoded.luw.records(), [&](const v1::Records& records) {
            return std::ranges::find(sources, records.source()) !=
                   sources.end();
          });
    });
  }

  std::span<EncodedLuw> encoded_luws;
  size_t bytes = 0;
  // A woken caller either has a stream to send on, or has been sent by another
  // caller, which set its results and `status`.
  std::unique_ptr<PushStream> stream;
  absl::Status status;
  // If set, it must send its LUWs by itself, under these numbers.
  std::optional<v1::Sequence> postponed;
  // Not std::binary_semaphore, which spins, and in GCC 12 can miss a release.
  sem_t woken{};
};

PushBatcher::PushBatcher(std::shared_ptr<ServerPool> pool)
    : pool_(std::move(pool)) {}

absl::Status PushBatcher::Send(std::span<EncodedLuw> encoded_luws) {
  Caller self(encoded_luws);
  SendWithOthers(self);
  if (self.postponed) {
    SendAside(self, *self.postponed);
  }
  return self.status;
}

void PushBatcher::SendAside(Caller& self, const v1::Sequence& sequence) {
  std::unique_ptr<PushStream> stream;
  {
    const MutexLock lock(mutex_);
    stream = TakeIdleStream();
  }
  SendTogether(*stream, sequence, std::vector{&self}, /*may_postpone=*/false);
  // Each stream that is kept takes one of the server's slots.
  const MutexLock lock(mutex_);
  if (idle_.size() < kStreamsForLargeLuws) {
    idle_.push_back(std::move(stream));
  }
}

void PushBatcher::SendWithOthers(Caller& self) {
  std::vector<Caller*> callers;
  {
    const MutexLock lock(mutex_);
    self.stream = TakeStream(self);
    if (self.stream) {
      callers = TakeWaiting(self);
    } else {
      waiting_.push_back(&self);
    }
  }
  if (callers.empty()) {
    self.Sleep();
    if (!self.stream) {
      return;
    }
    const MutexLock lock(mutex_);
    callers = TakeWaiting(self);
  }

  SendTogether(*self.stream, self.stream->Number(CountLuws(callers)), callers,
               /*may_postpone=*/true);
  ReleaseStream(std::move(self.stream));
  for (Caller* other : std::span(callers).subspan(1)) {
    other->Wake();
  }
}

std::unique_ptr<PushStream> PushBatcher::TakeStream(const Caller& caller) {
  if (busy_ >= (caller.bytes < kLargeLuwBytes ? kStreamsForSmallLuws
                                              : kStreamsForLargeLuws)) {
    return nullptr;
  }
  ++busy_;
  return TakeIdleStream();
}

std::unique_ptr<PushStream> PushBatcher::TakeIdleStream() {
  if (idle_.empty()) {
    return std::make_unique<PushStream>(*pool_);
  }
  std::unique_ptr<PushStream> stream = std::move(idle_.back());
  idle_.pop_back();
  return stream;
}

std::vector<PushBatcher::Caller*> PushBatcher::TakeWaiting(Caller& leader) {
  std::vector<Caller*> callers = {&leader};
  size_t bytes = leader.bytes;
  size_t luws = leader.encoded_luws.size();
  while (!waiting_.empty()) {
    bytes += waiting_.front()->bytes;
    luws += waiting_.front()->encoded_luws.size();
    if (bytes > kMessageBytes || luws > kMessageLuws) {
      break;
    }
    callers.push_back(waiting_.front());
    waiting_.pop_front();
  }
  return callers;
}

void PushBatcher::ReleaseStream(std::unique_ptr<PushStream> stream) {
  Caller* next = nullptr;
  {
    const MutexLock lock(mutex_);
    if (waiting_.empty()) {
      --busy_;
      idle_.push_back(std::move(stream));
      return;
    }
    next = waiting_.front();
    waiting_.pop_front();
  }
  next->stream = std::move(stream);
  next->Wake();
}

size_t PushBatcher::CountLuws(std::span<Caller* const> callers) {
  size_t luws = 0;
  for (const Caller* caller : callers) {
    luws += caller->encoded_luws.size();
  }
  return luws;
}

void PushBatcher::SendThoseNotLocked(PushStream& stream, v1::Sequence sequence,
                                     std::span<Caller* const> callers) {
  // The answer is gone with the next message.
  const auto locked_sources = stream.postponed()->locked_sources();
  const auto is_locked = [&locked_sources](const Caller* caller) {
    return caller->NamesAnyOf(locked_sources);
  };
  // If none is, the lock has ended. To wait this time makes sure of progress.
  const bool may_postpone = std::ranges::any_of(callers, is_locked);
  while (!callers.empty()) {
    // The LUWs of one message have numbers without a gap.
    std::span<Caller* const> next(callers.begin(),
                                  std::ranges::find_if(callers, is_locked));
    if (next.empty()) {
      next = callers.first(1);
      next.front()->postponed = sequence;
    } else {
      SendTogether(stream, sequence, next, may_postpone);
    }
    sequence.set_number(sequence.number() + CountLuws(next));
    callers = callers.subspan(next.size());
  }
}

void PushBatcher::SendTogether(PushStream& stream, const v1::Sequence& sequence,
                               std::span<Caller* const> callers,
                               bool may_postpone) {
  std::vector<EncodedLuw*> encoded_luws;
  encoded_luws.reserve(callers.size());
  for (Caller* caller : callers) {
    for (EncodedLuw& encoded : caller->encoded_luws) {
      encoded_luws.push_back(&encoded);
    }
  }
  const absl::Status status = stream.Send(sequence, encoded_luws, may_postpone);
  if (status.ok() && stream.postponed() != nullptr) {
    SendThoseNotLocked(stream, sequence, callers);
  }
  if (status.ok()) {
    return;
  }
  // A message can be refused whole for one LUW, such as one that the token does
  // not cover. That must not fail the other callers.
  if (callers.size() > 1 && !IsRetryable(status) && !IsOutcomeUnknown(status)) {
    v1::Sequence own = sequence;
    for (size_t i = 0; i < callers.size(); ++i) {
      SendTogether(stream, own, callers.subspan(i, 1), may_postpone);
      own.set_number(own.number() + callers[i]->encoded_luws.size());
    }
    return;
  }
  for (EncodedLuw* encoded : encoded_luws) {
    encoded->result = status;
  }
  for (Caller* caller : callers) {
    caller->status = status;
  }
}

}  // namespace deltaq
