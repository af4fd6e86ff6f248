#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "deltaq/ids.h"
#include "server/commit/transaction.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {

// Returns a live request. Refuses a stale attempt; attempt 0 is never stale.
absl::StatusOr<const stored::Request*> FindRequest(
    const stored::Pointer& pointer, RequestId id, uint32_t attempt);

// The init that a target holds before a delta.
RequestId InitAtStart(const stored::Request& request);

// Returns one of the subscription's latest requests, without its parts.
absl::StatusOr<stored::Request> FindInHistory(storage::ClaimedStore& store,
                                              const stored::Pointer& pointer,
                                              RequestId id);

absl::Status CheckNotCutOff(const std::string& subscription,
                            const stored::Pointer& pointer);

// Every change of a subscription's pointer and requests. It works on a copy,
// and collects what else must be written: the history, and the removal of
// copied state that no request needs any more.
class Transitions {
 public:
  Transitions(Subscriber subscriber, absl::Time now, size_t history_length);
  Transitions(const Transitions&) = delete;
  Transitions& operator=(const Transitions&) = delete;

  const Subscriber& subscriber() const { return subscriber_; }
  // No other call may follow.
  Subscriber TakeSubscriber();
  const stored::Pointer& pointer() const { return pointer_; }
  storage::WriteBatch& writes() { return writes_; }
  bool changed() const { return changed_; }

  // REQUIRES: `request` has its id, mode, range and parts, and DecideOpening
  // allows it.
  const stored::Request& Begin(stored::Request request, bool preparing);
  // Opens the preparing request. `request` brings its copies and totals.
  absl::StatusOr<const stored::Request*> Prepared(stored::Request request);
  const stored::Request& Repeat(RequestId id, const std::string& call_id);

  absl::Status MarkDelivered(RequestId id, uint32_t attempt);
  // Notes that these DataSources were read, and marks the request as delivered
  // if no other is left.
  absl::Status MarkRead(RequestId id, uint32_t attempt,
                        std::span<const uint32_t> source_ids);
  absl::Status Acknowledge(RequestId id, uint32_t attempt);
  absl::Status Fail(RequestId id, uint32_t attempt, const std::string& message);

  // Ends an unconfirmed request. Does nothing to any other.
  void Cancel(RequestId id);
  // Keeps the counts that are not zero, of the subscription's DataSources.
  void NoteSetAside(const google::protobuf::Map<std::string, uint64_t>& rows);
  void CancelFulls();
  // The last confirmed request can no longer be repeated.
  void ExpireLastConfirmed();

  // Returns the instruction for a DataSource, which lasts until a change
  // request or an init that opens after this call is confirmed.
  stored::Instruction& Instruct(const std::string& source);

  // `totals` are those of the confirmed DataSources at `position`, which lies
  // within the present init.
  void Rewind(Position position, const ByName<stored::Totals>& totals);
  void Reset();
  void CutOff(const std::string& why);

 private:
  absl::StatusOr<stored::Request*> Edit(RequestId id, uint32_t attempt);
  void SetState(stored::Request& request, stored::Request::State state);
  void ConfirmViews(const stored::Request& request);
  void SetTotals(const std::string& source, const stored::Totals& totals);
  void DropParts(stored::Request& request);
  // Takes a request out of the pointer.
  void Retire(RequestId id);

  Subscriber subscriber_;
  stored::Pointer& pointer_ = subscriber_.pointer;
  int64_t now_;
  size_t history_length_;
  storage::WriteBatch writes_;
  bool changed_ = false;
};

// Runs `change` on the subscription's pointer, and puts the result into the
// transaction.
absl::Status ChangePointer(
    Transaction& transaction, const std::string& subscription,
    absl::FunctionRef<absl::Status(Transitions&)> change);

// Starts retention again for the records after a pointer that has moved back.
void RestartRetention(const Subscriber& subscriber, Position pointer,
                      Transaction& transaction);

// Deletes a subscription with its requests, and what its loader has reported.
absl::Status RemoveSubscriber(const std::string& name,
                              Transaction& transaction);

}  // namespace deltaq::server
