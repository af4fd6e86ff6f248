// Moves a subscription's pointer back: Rewind to an earlier request, or Reset
// to before its init.

#include "fmt/format.h"
#include "server/delivery/calls.h"
#include "server/delivery/checkpoints.h"
#include "server/delivery/reports.h"
#include "server/delivery/transitions.h"
#include "server/log/entries.h"

namespace deltaq::server {
namespace {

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
    return Error(Reason::kInvalidArgument,
                 fmt::format("request {} is no confirmed init or delta; list "
                             "the requests of {} to find one that is",
                             request.id(), call.subscription()));
  }
  return ReportRequest(request, call.subscription(), system.epochs()).end();
}

absl::Status CheckRewind(const v1::Checkpoint& target,
                         const SubscriberWithSources& subscriber,
                         const stored::Epochs& epochs) {
  const stored::Pointer& pointer = subscriber.pointer;
  DQ_TRY(CheckNotCutOff(subscriber.name(), pointer));
  const v1::Standing standing =
      StandingOf(target, subscriber.name(), pointer, epochs, subscriber.head);
  if ((standing != v1::STANDING_BEHIND &&
       standing != v1::STANDING_AT_POINTER) ||
      target.position() < pointer.init_position()) {
    return Error(
        Reason::kCheckpointConflict,
        fmt::format("subscription {} has not passed that point since its "
                    "present init, so it cannot go back there; reset it "
                    "and load a new init",
                    subscriber.name()));
  }
  for (const Source& source : subscriber.sources) {
    const uint64_t purged = source.queue.purged_through();
    if (purged > target.position()) {
      return Error(
          Reason::kPurged,
          fmt::format("cannot go back to position {}: {} is cleaned up "
                      "through {}; reset the subscription and load a new init",
                      target.position(), source.definition->name(), purged));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RewindTo(const v1::Checkpoint& target,
                      const SubscriberWithSources& subscriber, System& system,
                      Transaction& transaction) {
  DQ_TRY(CheckRewind(target, subscriber, system.epochs()));
  const Position position{target.position()};
  std::vector<stored::Totals> totals;
  for (const Source& source : subscriber.sources) {
    DQ_ASSIGN(
        totals.emplace_back(),
        TotalsAt(system.store(), *source.definition, source.queue, position));
  }
  RestartRetention(subscriber, position, transaction);
  return ChangePointer(transaction, subscriber.name(),
                       [&](Transitions& transitions) {
                         transitions.Rewind(position, totals);
                         return absl::OkStatus();
                       });
}

absl::StatusOr<v1::RewindResponse> Rewind(System& system,
                                          const v1::RewindRequest& request) {
  v1::RewindResponse response;
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const auto subscriber,
              transaction.committed().CopySubscriber(request.subscription()));
    DQ_ASSIGN(const v1::Checkpoint target,
              RewindTarget(system, subscriber.pointer, request));
    response.set_pointer(target.position());
    return RewindTo(target, subscriber, system, transaction);
  }));
  return response;
}

absl::StatusOr<v1::ResetResponse> Reset(System& system,
                                        const v1::ResetRequest& request) {
  DQ_TRY(system.Change([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Subscriber* subscriber,
              transaction.FindSubscriber(request.subscription()));
    RestartRetention(*subscriber, Position{0}, transaction);
    return ChangePointer(transaction, request.subscription(),
                         [](Transitions& transitions) {
                           transitions.Reset();
                           return absl::OkStatus();
                         });
  }));
  return v1::ResetResponse();
}

}  // namespace deltaq::server
