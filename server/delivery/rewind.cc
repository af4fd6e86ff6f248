// What a consumer does with a request once it has read it, and with its
// pointer.

#include "server/delivery/rewind.h"

#include "fmt/format.h"
#include "server/engine/engine.h"
#include "server/delivery/reports.h"
#include "server/log/entries.h"
#include "server/log/retention.h"
#include "server/delivery/checkpoints.h"
#include "server/requests/history.h"

namespace deltaq::server {
namespace {

// Succeeds if a request that is no longer live ended with its confirmation.
absl::Status CheckWasConfirmed(System& system, const std::string& subscription,
                               RequestId id) {
  DQ_ASSIGN(const auto snapshot, system.FindSubscriber(subscription));
  const stored::Pointer& pointer = snapshot.subscriber.pointer;
  DQ_TRY(CheckNotCutOff(subscription, pointer));
  DQ_ASSIGN(const auto request, FindInHistory(system.store(), pointer, id));
  if (request.state() == stored::Request::CONFIRMED) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kRequestClosed,
      fmt::format("request {} was cancelled; open a new one", Number(id)));
}

absl::StatusOr<v1::Checkpoint> RewindTarget(System& system,
                                            const stored::Pointer& pointer,
                                            const v1::RewindRequest& call) {
  if (call.has_checkpoint()) {
    return call.checkpoint();
  }
  DQ_ASSIGN(const stored::Request request,
            FindInHistory(system.store(), pointer, RequestId{call.request()}));
  if (request.state() != stored::Request::CONFIRMED ||
      request.mode() == stored::Request::FULL) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("request {} is no confirmed init or delta; `deltaq "
                    "requests {}` lists those that are",
                    request.id(), call.subscription()));
  }
  return ReportRequest(request, call.subscription(), system.epochs()).end();
}

absl::Status CheckRewind(const v1::Checkpoint& target,
                         const Subscriber& subscriber,
                         const Transaction& transaction) {
  const std::string& name = subscriber.subscription->name;
  const stored::Pointer& pointer = subscriber.pointer;
  DQ_TRY(CheckNotCutOff(name, pointer));
  const v1::Standing standing =
      StandingOf(target, name, pointer, transaction.committed().epochs,
                 Position{transaction.system().head()});
  if ((standing != v1::STANDING_BEHIND &&
       standing != v1::STANDING_AT_POINTER) ||
      target.position() < pointer.init_position()) {
    return Error(
        Reason::kCheckpointConflict,
        fmt::format("subscription {} has not passed that point since its "
                    "present init, so it cannot go back there; reset it "
                    "and load a new init",
                    name));
  }
  for (const std::string& source : subscriber.SourceNames()) {
    const uint64_t purged =
        transaction.sources.Find(source)->queue.purged_through();
    if (purged > target.position()) {
      return Error(
          Reason::kPurged,
          fmt::format("cannot go back to position {}: {} is cleaned up "
                      "through {}; reset the subscription and load a new init",
                      target.position(), source, purged));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void RestartRetention(const Subscriber& subscriber, Position pointer,
                      Transaction& transaction) {
  for (const std::string& source : subscriber.SourceNames()) {
    ForgetConfirmationsAfter(pointer, transaction.confirmations.Edit(source));
  }
}

absl::StatusOr<v1::AcknowledgeResponse> Engine::Acknowledge(
    const v1::AcknowledgeRequest& request) {
  const RequestId id{request.request()};
  v1::AcknowledgeResponse response;
  const absl::Status status = system_->Change([&](Transaction& transaction) {
    return transaction.ChangePointer(
        request.subscription(), [&](Transitions& transitions) {
          absl::Status acknowledged =
              transitions.Acknowledge(id, request.attempt());
          response.set_pointer(transitions.pointer().position());
          return acknowledged;
        });
  });
  DQ_TRY(!status.ok() && ReasonOf(status) == Reason::kUnknownRequest
             ? CheckWasConfirmed(*system_, request.subscription(), id)
             : status);
  return response;
}

absl::StatusOr<v1::FailResponse> Engine::Fail(const v1::FailRequest& request) {
  DQ_TRY(system_->Change([&](Transaction& transaction) {
    return transaction.ChangePointer(
        request.subscription(), [&](Transitions& transitions) {
          return transitions.Fail(RequestId{request.request()},
                                  request.attempt(),
                                  Shortened(request.message()));
        });
  }));
  return v1::FailResponse();
}

absl::StatusOr<v1::RewindResponse> Engine::Rewind(
    const v1::RewindRequest& request) {
  v1::RewindResponse response;
  DQ_TRY(system_->ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const auto snapshot,
              SubscriberSnapshot::Of(transaction.committed(),
                                     request.subscription()));
    DQ_ASSIGN(const v1::Checkpoint target,
              RewindTarget(*system_, snapshot.subscriber.pointer, request));
    DQ_TRY(CheckRewind(target, snapshot.subscriber, transaction));
    const Position position{target.position()};
    std::vector<stored::Totals> totals;
    for (const Source& source : snapshot.sources) {
      DQ_ASSIGN(totals.emplace_back(),
                TotalsAt(system_->store(), *source.definition, source.queue,
                         position));
    }
    response.set_pointer(target.position());
    RestartRetention(snapshot.subscriber, position, transaction);
    return transaction.ChangePointer(request.subscription(),
                                     [&](Transitions& transitions) {
                                       transitions.Rewind(position, totals);
                                       return absl::OkStatus();
                                     });
  }));
  return response;
}

absl::StatusOr<v1::ResetResponse> Engine::Reset(
    const v1::ResetRequest& request) {
  DQ_TRY(system_->Change([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Subscriber* subscriber,
              transaction.FindSubscriber(request.subscription()));
    RestartRetention(*subscriber, Position{0}, transaction);
    return transaction.ChangePointer(request.subscription(),
                                     [](Transitions& transitions) {
                                       transitions.Reset();
                                       return absl::OkStatus();
                                     });
  }));
  return v1::ResetResponse();
}

}  // namespace deltaq::server
