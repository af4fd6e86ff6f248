#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/byte_budget.h"
#include "base/mutex.h"
#include "google/protobuf/message.h"
#include "server/access/caller.h"
#include "server/service/quotas.h"
#include "server/service/threads.h"

namespace deltaq::server {

class Service;

// One call of any method, from its admission to its end.
//
// The public half is for the method's handler. The protected half is for a
// transport, which derives from this class to move the messages and passes the
// result to Service::Start. Between the two, this class holds the call's
// quotas, counts it for the metrics and writes its audit lines.
//
// A call can end at any moment, when the client leaves or the server stops.
// From then on its methods do nothing, and it drops the callbacks that it was
// given. A handler must therefore clean up in its destructor.
//
// Thread-safe. No method blocks.
class Call : public std::enable_shared_from_this<Call> {
 public:
  using Message = google::protobuf::Message;

  enum class Kind : uint8_t {
    kClient,
    // A call of the web monitor. It runs on the monitor's own threads and is
    // left out of the quotas, the metrics and the log, so that the page works
    // on an overloaded server and does not disturb what it shows.
    kMonitor,
  };

  virtual ~Call() = default;

  // REQUIRES: the service has admitted the call, as it has before any handler
  // runs.
  const Caller& caller() const { return *caller_; }
  bool finished() const { return finished_; }
  // The server has ended it to make room, and its client may come again.
  bool dropped() const { return dropped_; }

  // Parses the client's next message into `message`, and then calls `then` on a
  // thread of `pool`. Its argument is false if the client has no more to send.
  // The message counts against its quota until `then` returns.
  // REQUIRES: no other Receive is pending, and `then` keeps `message` alive.
  void Receive(Pool pool, Message& message,
               std::function<void(bool received)> then);

  // Sends one message of a stream, and calls `then` once the client has room
  // for it.
  // REQUIRES: no other Send is pending, and `then` does not block.
  void Send(const Message& message, std::function<void()> then);

  // For a read or an upload: counts the memory that it holds from now on, in
  // place of the last such count. A call that has used this may be dropped if
  // its client stalls while others find no room.
  absl::Status Hold(size_t bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether it should hold as little as it can.
  bool IsMemoryScarce() const;

  // Keeps `handler` alive until the call ends. A handler needs this to wait
  // while no Receive or Send holds it. What it keeps of its request counts as a
  // message of `request_bytes` until then.
  absl::Status KeepAlive(std::shared_ptr<void> handler, size_t request_bytes);

  // Ends the call without a further message.
  void Finish(const absl::Status& status) { End(status, nullptr); }

  // Ends the call with the response or the error in `result`.
  template <typename Response>
  void Answer(const absl::StatusOr<Response>& result) {
    End(result.status(), result.ok() ? &*result : nullptr);
  }

  // Returns true if `status` is OK. Otherwise it ends the call with that error.
  bool ContinueIfOk(const absl::Status& status) {
    if (!status.ok()) {
      Finish(status);
    }
    return status.ok();
  }

  // Writes the audit line for a change that this call made or tried to make.
  void Audit(std::string_view request, const absl::Status& outcome) const;

 protected:
  // `peer` tells the log where the call comes from.
  Call(Kind kind, std::string peer) : kind_(kind), peer_(std::move(peer)) {}

  // The transport's operations. Each only starts its work, and must not report
  // an event before it has returned. At most one read and one write are pending
  // at a time, and nothing starts after StartFinishing.
  //
  // Leads to OnMessage, OnEndOfMessages or OnReadFailed.
  virtual void StartReading() = 0;
  // Leads to OnWritten. `message` is valid only until this returns.
  virtual void StartWriting(const Message& message) = 0;
  // Leads to OnClosed. `response` is null for an error and for a stream.
  virtual void StartFinishing(const absl::Status& status,
                              const Message* response) = 0;

  // Makes a pending write fail.
  virtual void BreakOff() {}

  // These two concern the message that OnMessage announced. They run on a
  // pool's thread, so they may take their time.
  //
  // Returns the memory that parsing will take beyond the message's size, or the
  // refusal of the message.
  virtual absl::StatusOr<size_t> MeasureMessage(const Message& /*type*/) {
    return 0;
  }
  virtual absl::Status ParseMessage(Message& message) = 0;

  // The events that the transport reports, from any thread.
  void OnMessage(size_t bytes);
  void OnEndOfMessages();
  void OnReadFailed();
  void OnWritten(bool ok);
  // The client has left.
  void OnCancelled() { Finish(absl::CancelledError()); }
  // The last event. The service lets go of the call, which may destroy it.
  void OnClosed();

 private:
  friend class Service;
  using Clock = std::chrono::steady_clock;

  struct PendingReceive {
    Pool pool = Pool::kStatus;
    Message* message = nullptr;
    std::function<void(bool)> then;
    // Of the message that has arrived.
    size_t bytes = 0;
    ByteBudget::Lease quota;
  };

  PendingReceive TakePendingReceive() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status AdmitMessage(PendingReceive& receive, size_t bytes)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void PostToHandler(PendingReceive receive, bool received);
  absl::Status ParseAndHandle(PendingReceive& receive);
  struct Stall {
    // When the call began to wait for its client.
    Clock::time_point since;
    size_t counted_bytes = 0;
  };
  // Returns nullopt unless the call waits for its client, and may be dropped.
  std::optional<Stall> FindStall() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Does nothing if the stall has ended meanwhile.
  void Drop(const Stall& stall) ABSL_LOCKS_EXCLUDED(mutex_);
  void End(const absl::Status& status, const Message* response)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void RecordPushDuration() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RecordOutcome(const absl::Status& status) const;
  std::string DescribeCaller() const;

  const Kind kind_;
  const std::string peer_;

  // Service::Start sets these before any other thread can reach the call.
  Service* service_ = nullptr;
  std::string_view method_;
  // Null if the token was refused.
  const Caller* caller_ = nullptr;
  Quota quota_ = Quota::kCalls;
  ByteBudget::Lease call_quota_;

  // It is held while an operation of the transport starts, so that none can
  // follow the finish.
  Mutex mutex_;
  // It changes only while the mutex is held.
  std::atomic<bool> finished_ = false;
  // So does this. No message reaches the handler once it is set.
  std::atomic<bool> dropped_ = false;
  PendingReceive pending_receive_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> after_send_ ABSL_GUARDED_BY(mutex_);
  // When the latest read or write began.
  Clock::time_point waiting_since_ ABSL_GUARDED_BY(mutex_);
  // Is set by Hold.
  std::optional<size_t> held_bytes_ ABSL_GUARDED_BY(mutex_);
  ByteBudget::Lease held_quota_ ABSL_GUARDED_BY(mutex_);
  std::optional<Clock::time_point> push_arrival_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<void> handler_ ABSL_GUARDED_BY(mutex_);
  ByteBudget::Lease request_quota_ ABSL_GUARDED_BY(mutex_);
};

using CallPtr = std::shared_ptr<Call>;

// Writes the audit line for a token that is unknown, or may not make the call.
void AuditRefusal(std::string_view method, std::string_view caller,
                  const absl::Status& refusal);

}  // namespace deltaq::server
