#include "client/load/standing.h"

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {

absl::StatusOr<Settlement> SettlementFor(
    const v1::DescribeSubscriptionResponse& described,
    bool replace_unknown_history) {
  const v1::SubscriptionStatus& status = described.status();
  const bool init_is_due = !status.initialized();
  const auto stop = [&](std::string_view why, std::string_view flag = "") {
    return Error(Reason::kCheckpointConflict,
                 fmt::format("{0}. If this is the right target, run `deltaq "
                             "reset {1}` and load again{2}: a new init then "
                             "replaces its rows",
                             why, status.subscription().name(), flag));
  };
  switch (described.standing()) {
    case v1::STANDING_AT_POINTER:
      return Settlement::kNothing;
    case v1::STANDING_AT_OPEN_REQUEST:
      return Settlement::kAcknowledge;
    case v1::STANDING_BEHIND:
      return Settlement::kRewind;
    case v1::STANDING_AHEAD:
      return stop(
          "the target is ahead of the subscription's pointer, as after a "
          "rewind or a restore of the server");
    case v1::STANDING_UNSPECIFIED:
      if (init_is_due) {
        return Settlement::kNothing;
      }
      return stop(
          "the target has no checkpoint, though the subscription has confirmed "
          "data");
    case v1::STANDING_OTHER_INIT:
      if (init_is_due) {
        return Settlement::kNothing;
      }
      return stop("the target holds another init than the subscription's");
    default:
      // A reset is an operator's word. A subscription that has never confirmed
      // anything may be a namesake on another server.
      if (init_is_due &&
          (status.has_confirm_time() || replace_unknown_history)) {
        return Settlement::kNothing;
      }
      return stop(
          "the target holds data from a history that this server does not "
          "know: it is another server, or was restored from a backup",
          status.has_confirm_time() ? "" : " with --mode init");
  }
}

}  // namespace deltaq::load
