// Brings a subscription's pointer to the checkpoint that a target holds. Every
// loader uses this, so the protocol of docs/targets.md exists once.

#include "fmt/format.h"
#include "model/wire/wire.h"
#include "server/delivery/calls.h"
#include "server/delivery/checkpoints.h"
#include "server/delivery/reports.h"
#include "server/delivery/transitions.h"

namespace deltaq::server {
namespace {

enum class Settlement : uint8_t { kNothing, kAcknowledge, kRewind };

bool HasSeenLatestConfirmation(const v1::SettleRequest& request,
                               const stored::Pointer& pointer) {
  const auto latest = ToWire(absl::FromUnixMicros(pointer.confirm_time()));
  return !request.has_confirm_time() ||
         (request.confirm_time().seconds() == latest.seconds() &&
          request.confirm_time().nanos() == latest.nanos());
}

absl::StatusOr<Settlement> DecideSettlement(
    const v1::SettleRequest& request, const SubscriberWithSources& subscriber,
    const stored::Epochs& epochs) {
  const stored::Pointer& pointer = subscriber.pointer;
  const bool init_is_due = pointer.init() == 0;
  const auto conflict = [&](std::string_view why, std::string_view how = "") {
    return Error(Reason::kCheckpointConflict,
                 fmt::format("{}. If this is the right target, reset "
                             "subscription {} and load again{}",
                             why, subscriber.name(), how));
  };
  if (!request.has_checkpoint()) {
    if (init_is_due) {
      return Settlement::kNothing;
    }
    return conflict(
        "the target has no checkpoint, though the subscription has confirmed "
        "data");
  }
  switch (StandingOf(request.checkpoint(), subscriber.name(), pointer, epochs,
                     subscriber.head)) {
    case v1::STANDING_AT_POINTER:
      return Settlement::kNothing;
    case v1::STANDING_AT_OPEN_REQUEST:
      return Settlement::kAcknowledge;
    case v1::STANDING_BEHIND:
      if (!HasSeenLatestConfirmation(request, pointer)) {
        return Error(
            Reason::kPointerMoved,
            fmt::format("subscription {} has confirmed a request since "
                        "the caller last looked; look again",
                        subscriber.name()));
      }
      return Settlement::kRewind;
    case v1::STANDING_AHEAD:
      return conflict(
          "the target is ahead of the subscription's pointer, as after a "
          "rewind or a restore of the server");
    case v1::STANDING_OTHER_INIT:
      if (init_is_due) {
        return Settlement::kNothing;
      }
      return conflict("the target holds another init than the subscription's");
    default:
      break;
  }
  // If the subscription has confirmed something before, an operator has reset
  // it on purpose. If not, the target may belong to a subscription of the same
  // name on another server.
  const bool has_ever_confirmed = pointer.confirm_time() != 0;
  if (init_is_due &&
      (has_ever_confirmed || request.replace_unknown_history())) {
    return Settlement::kNothing;
  }
  return conflict(
      "the target holds data from a history that this server does not know: it "
      "is another server, or was restored from a backup",
      has_ever_confirmed ? ""
                         : ", allowing the init to replace an unknown history");
}

absl::Status MovePointer(System& system, const v1::SettleRequest& request,
                         Transaction& transaction,
                         v1::SettleResponse& response) {
  DQ_ASSIGN(const SubscriberWithSources subscriber,
            transaction.committed().CopySubscriber(request.subscription()));
  DQ_ASSIGN(const Settlement settlement,
            DecideSettlement(request, subscriber, system.epochs()));
  if (settlement == Settlement::kAcknowledge) {
    response.set_acknowledged_request(subscriber.pointer.open().id());
    return ChangePointer(transaction, subscriber.name(),
                         [&](Transitions& transitions) {
                           return transitions.Acknowledge(
                               RequestId{response.acknowledged_request()}, 0);
                         });
  }
  if (settlement == Settlement::kRewind) {
    response.set_rewound_from(subscriber.pointer.position());
    return RewindTo(request.checkpoint(), subscriber, system, transaction);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::SettleResponse> Settle(System& system,
                                          const v1::SettleRequest& request) {
  auto subscriber = system.FindSubscriber(request.subscription());
  DQ_TRY(system.store().CheckClaim());
  DQ_TRY(subscriber.status());
  DQ_ASSIGN(const Settlement settlement,
            DecideSettlement(request, *subscriber, system.epochs()));
  v1::SettleResponse response;
  // The usual case costs no commit. Any other is decided again within one.
  if (settlement != Settlement::kNothing) {
    DQ_TRY(system.ChangeAlone([&](Transaction& transaction) {
      return MovePointer(system, request, transaction, response);
    }));
    DQ_ASSIGN(*subscriber, system.FindSubscriber(request.subscription()));
  }
  DQ_ASSIGN(*response.mutable_status(),
            ReportSubscription(system, *subscriber));
  DQ_ASSIGN(*response.mutable_sources(), ReportPresentViews(*subscriber));
  return response;
}

}  // namespace deltaq::server
