#include "server/delivery/open_rules.h"

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/delivery/transitions.h"

namespace deltaq::server {
namespace {

using stored::Request;

const Request* AnswerTo(const std::string& call_id,
                        const stored::Pointer& pointer) {
  if (call_id.empty()) {
    return nullptr;
  }
  for (const Request* request : LiveRequests(pointer)) {
    if (request->call_id() == call_id) {
      return request;
    }
  }
  return nullptr;
}

// Delivering anything but an init to such a consumer would count records twice,
// or continue a history that this server does not have.
absl::Status CheckNotAhead(const v1::OpenRequest& call,
                           const stored::Pointer& pointer,
                           v1::Standing standing) {
  const bool ahead = standing == v1::STANDING_AHEAD ||
                     standing == v1::STANDING_OTHER_HISTORY ||
                     (standing == v1::STANDING_OTHER_INIT &&
                      call.checkpoint().init() > pointer.init()) ||
                     (standing == v1::STANDING_AT_OPEN_REQUEST &&
                      call.mode() != v1::REQUEST_MODE_REPEAT);
  if (!ahead) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kCheckpointConflict,
      fmt::format(
          "the consumer holds position {}, which subscription {} has not "
          "confirmed on this server; the server was restored or the "
          "pointer set back. Reset the subscription and load a new init",
          call.checkpoint().position(), call.subscription()));
}

absl::StatusOr<Opening> DecideRepeat(const v1::OpenRequest& call,
                                     const stored::Pointer& pointer,
                                     OpenConditions conditions) {
  if (!pointer.has_open() && !pointer.has_last_confirmed()) {
    return Error(Reason::kUnknownRequest,
                 fmt::format("subscription {} has no request to repeat",
                             call.subscription()));
  }
  const Request& request =
      pointer.has_open() ? pointer.open() : pointer.last_confirmed();
  DQ_TRY(CheckNotAhead(call, pointer, conditions.standing));
  if (request.start_init() != 0) {
    DQ_TRY(CheckAcceptsChanges(call));
  }
  const bool preparing = request.state() == Request::PREPARING;
  if (preparing ||
      (conditions.being_read && call.mode() != v1::REQUEST_MODE_REPEAT)) {
    return Error(Reason::kReaderActive,
                 fmt::format("request {} of subscription {} is being {}",
                             request.id(), call.subscription(),
                             preparing ? "prepared for another consumer; wait"
                                       : "read by another consumer; wait, or "
                                         "take over with an explicit repeat"));
  }
  return Opening{.kind = Opening::Kind::kRepeat, .request = &request};
}

absl::StatusOr<Opening> DecideNew(const v1::OpenRequest& call,
                                  const stored::Pointer& pointer,
                                  Request::Mode mode, v1::Standing standing) {
  const std::string& name = call.subscription();
  if (pointer.has_open()) {
    return Error(Reason::kRequestOpen,
                 fmt::format("subscription {} has the unconfirmed request {}; "
                             "repeat or acknowledge it first",
                             name, pointer.open().id()));
  }
  if (mode != Request::DELTA && pointer.init() != 0) {
    return Error(Reason::kAlreadyInitialized,
                 fmt::format("subscription {} has a confirmed init; reset it "
                             "before a second one",
                             name));
  }
  if (mode == Request::DELTA && pointer.init() == 0) {
    return Error(Reason::kNeedsInit,
                 fmt::format("subscription {} has no confirmed init; read and "
                             "acknowledge an init, with or without data, first",
                             name));
  }
  if (mode == Request::DELTA) {
    DQ_TRY(CheckNotAhead(call, pointer, standing));
  }
  return Opening{.mode = mode};
}

}  // namespace

absl::Status CheckAcceptsChanges(const v1::OpenRequest& call) {
  if (call.accepts_changes()) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kSubscriptionChanged,
      fmt::format("subscription {} or one of its DataSources has changed, and "
                  "this consumer has not said that it follows changes; use one "
                  "that does (in Python and over HTTP, with accept_changes), "
                  "or reset the subscription and load a new init",
                  call.subscription()));
}

absl::StatusOr<Opening> DecideOpening(const v1::OpenRequest& call,
                                      const stored::Pointer& pointer,
                                      OpenConditions conditions) {
  if (const Request* answer = AnswerTo(call.call_id(), pointer)) {
    if (answer->state() == Request::PREPARING) {
      return Error(Reason::kUnavailable,
                   fmt::format("request {} is still being prepared; try again",
                               answer->id()));
    }
    return Opening{.kind = Opening::Kind::kAnswered, .request = answer};
  }
  if (pointer.temporary_since() != 0 && call.mode() != v1::REQUEST_MODE_FULL) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("subscription {} is temporary, and opens only "
                             "full requests",
                             call.subscription()));
  }
  switch (call.mode()) {
    case v1::REQUEST_MODE_FULL:
      return Opening{.mode = Request::FULL};
    case v1::REQUEST_MODE_INIT:
      return DecideNew(call, pointer, Request::INIT, conditions.standing);
    case v1::REQUEST_MODE_INIT_NO_DATA:
      return DecideNew(call, pointer, Request::INIT_NO_DATA,
                       conditions.standing);
    case v1::REQUEST_MODE_UNSPECIFIED:
    case v1::REQUEST_MODE_DELTA:
    case v1::REQUEST_MODE_REPEAT:
      break;
    default:
      return Error(Reason::kInvalidArgument, "the request mode is unknown");
  }
  if (!pointer.has_open()) {
    DQ_TRY(CheckNotCutOff(call.subscription(), pointer));
  }
  const bool automatic = call.mode() == v1::REQUEST_MODE_UNSPECIFIED;
  if (call.mode() == v1::REQUEST_MODE_REPEAT ||
      (automatic && pointer.has_open())) {
    return DecideRepeat(call, pointer, conditions);
  }
  return DecideNew(
      call, pointer,
      automatic && pointer.init() == 0 ? Request::INIT : Request::DELTA,
      conditions.standing);
}

}  // namespace deltaq::server
