#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "base/mutex.h"
#include "client/sdk/push_stream.h"

namespace deltaq {

// Combines the LUWs of concurrent callers into messages, as a group commit
// does. A caller that finds a free stream sends at once, on its own thread. The
// others wait in a queue. The first of them gets the next free stream, and
// sends the LUWs of those behind it together with its own. A caller whose
// DataSource is locked by a large LUW waits for that on a stream of its own.
// Thread-safe.
class PushBatcher {
 public:
  // The most LUWs in one message.
  static constexpr size_t kMessageLuws = 1'000;

  explicit PushBatcher(std::shared_ptr<ServerPool> pool);

  // Sends the LUWs in order and sets their results. If the message got no
  // answer, returns the error that they all share.
  // REQUIRES: the LUWs fit in one message.
  absl::Status Send(std::span<EncodedLuw> encoded_luws);

 private:
  struct Caller;

  // Returns null if the caller has to wait.
  std::unique_ptr<PushStream> TakeStream(const Caller& caller)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns `leader` and the waiting callers whose LUWs fit in its message.
  std::vector<Caller*> TakeWaiting(Caller& leader)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Gives the stream to the first waiting caller, or keeps it for a later one.
  void ReleaseStream(std::unique_ptr<PushStream> stream)
      ABSL_LOCKS_EXCLUDED(mutex_);
  std::unique_ptr<PushStream> TakeIdleStream()
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendWithOthers(Caller& self) ABSL_LOCKS_EXCLUDED(mutex_);
  void SendAside(Caller& self, const v1::Sequence& sequence)
      ABSL_LOCKS_EXCLUDED(mutex_);
  static size_t CountLuws(std::span<Caller* const> callers);
  // `sequence` numbers the first LUW of the first caller.
  static void SendTogether(PushStream& stream, const v1::Sequence& sequence,
                           std::span<Caller* const> callers, bool may_postpone);
  // Marks the callers that wait for a lock as postponed, and sends the others.
  // REQUIRES: the stream's last message held these callers, and was postponed.
  static void SendThoseNotLocked(PushStream& stream, v1::Sequence sequence,
                                 std::span<Caller* const> callers);

  const std::shared_ptr<ServerPool> pool_;
  Mutex mutex_;
  std::vector<std::unique_ptr<PushStream>> idle_ ABSL_GUARDED_BY(mutex_);
  // The number of streams that callers hold, without those that wait aside.
  size_t busy_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Caller*> waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq
