#include "server/delivery/calls.h"
#include "server/delivery/transitions.h"

namespace deltaq::server {

absl::StatusOr<v1::ReportTargetResponse> ReportTarget(
    System& system, const v1::ReportTargetRequest& request) {
  DQ_TRY(system.Change([&](Transaction& transaction) {
    return ChangePointer(transaction, request.subscription(),
                         [&](Transitions& transitions) {
                           transitions.NoteSetAside(request.set_aside_rows());
                           return absl::OkStatus();
                         });
  }));
  return v1::ReportTargetResponse();
}

}  // namespace deltaq::server
