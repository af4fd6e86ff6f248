// Has records delivered again: Rewind to an earlier request, Reset to before
// the init, or Reload of single DataSources.

#include "fmt/format.h"
#include "server/commit/view_changes.h"
#include "server/delivery/calls.h"
#include "server/delivery/checkpoints.h"
#include "server/delivery/reports.h"
#include "server/delivery/request_plan.h"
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
    return Error(
        Reason::kInvalidArgument,
        fmt::format("request {} is not a confirmed init or delta; list "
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
                    "present init or latest change, so it cannot go back "
                    "there; reset it "
                    "and load a new init",
                    subscriber.name()));
  }
  for (const auto& [name, source] : subscriber.sources) {
    const uint64_t purged = source.queue.purged_through();
    if (purged > target.position() &&
        FindConfirmedView(subscriber, *source.definition) != nullptr) {
      return Error(
          Reason::kPurged,
          fmt::format("cannot go back to position {}: {} is cleaned up "
                      "through {}; reset the subscription and load a new init",
                      target.position(), name, purged));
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
  ByName<stored::Totals> totals;
  for (const auto& [name, source] : subscriber.sources) {
    if (FindConfirmedView(subscriber, *source.definition) != nullptr) {
      DQ_ASSIGN(totals[name], TotalsAt(system.store(), *source.definition,
                                       source.queue, position));
    }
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

absl::StatusOr<v1::ReloadResponse> Reload(System& system,
                                          const v1::ReloadRequest& request) {
  if (request.sources().empty()) {
    return Error(Reason::kInvalidArgument, "name the DataSources to reload");
  }
  const std::string& name = request.subscription();
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const auto subscriber,
              transaction.committed().CopySubscriber(name));
    DQ_TRY(CheckNotCutOff(name, subscriber.pointer));
    return ChangePointer(
        transaction, name, [&](Transitions& transitions) -> absl::Status {
          for (const std::string& source : request.sources()) {
            DQ_ASSIGN(const SubscribedSource* wanted,
                      FindSubscribed(*subscriber.subscription, source));
            transitions.Instruct(source).set_reload(true);
            DQ_TRY(CheckCanFollowChange(transitions.subscriber(), *wanted,
                                        subscriber.sources.at(source)));
          }
          return absl::OkStatus();
        });
  }));
  return v1::ReloadResponse();
}

}  // namespace deltaq::server
