// How a consumer ends a request that it has read: Acknowledge, or Fail.

#include "fmt/format.h"
#include "server/delivery/calls.h"
#include "server/delivery/transitions.h"
#include "server/format/reports.h"

namespace deltaq::server {
namespace {

// Succeeds if a request that is no longer live ended with its confirmation.
absl::Status CheckWasConfirmed(System& system, const std::string& subscription,
                               RequestId id) {
  DQ_ASSIGN(const auto subscriber, system.FindSubscriber(subscription));
  DQ_TRY(CheckNotCutOff(subscription, subscriber.pointer));
  DQ_ASSIGN(const auto request,
            FindInHistory(system.store(), subscriber.pointer, id));
  if (request.state() == stored::Request::CONFIRMED) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kRequestClosed,
      fmt::format("request {} was cancelled; open a new one", Number(id)));
}

}  // namespace

absl::StatusOr<v1::AcknowledgeResponse> Acknowledge(
    System& system, const v1::AcknowledgeRequest& request) {
  const RequestId id{request.request()};
  v1::AcknowledgeResponse response;
  const absl::Status status = system.Change([&](Transaction& transaction) {
    return ChangePointer(
        transaction, request.subscription(), [&](Transitions& transitions) {
          absl::Status acknowledged =
              transitions.Acknowledge(id, request.attempt());
          response.set_pointer(transitions.pointer().position());
          return acknowledged;
        });
  });
  DQ_TRY(!status.ok() && ReasonOf(status) == Reason::kUnknownRequest
             ? CheckWasConfirmed(system, request.subscription(), id)
             : status);
  return response;
}

absl::StatusOr<v1::FailResponse> Fail(System& system,
                                      const v1::FailRequest& request) {
  DQ_TRY(system.Change([&](Transaction& transaction) {
    return ChangePointer(
        transaction, request.subscription(), [&](Transitions& transitions) {
          return transitions.Fail(RequestId{request.request()},
                                  request.attempt(),
                                  Shortened(request.message()));
        });
  }));
  return v1::FailResponse();
}

}  // namespace deltaq::server
