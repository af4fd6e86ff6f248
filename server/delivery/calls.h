#pragma once

// The consumers' calls. Each is the RPC of its name, and lies in the file that
// its comment names. Read is in read.h.

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/system.h"
#include "server/delivery/waiting_open.h"

namespace deltaq::server {

// settle.cc
absl::StatusOr<v1::SettleResponse> Settle(System& system,
                                          const v1::SettleRequest& request);

// open.cc
void Open(System& system, const v1::OpenRequest& request,
          Reply<v1::OpenResponse> reply);
std::shared_ptr<void> Watch(System& system, WaitingOpen waiting);

// acknowledge.cc
absl::StatusOr<v1::AcknowledgeResponse> Acknowledge(
    System& system, const v1::AcknowledgeRequest& request);
absl::StatusOr<v1::FailResponse> Fail(System& system,
                                      const v1::FailRequest& request);

// rewind.cc
absl::StatusOr<v1::RewindResponse> Rewind(System& system,
                                          const v1::RewindRequest& request);
absl::StatusOr<v1::ResetResponse> Reset(System& system,
                                        const v1::ResetRequest& request);
absl::StatusOr<v1::ReportTargetResponse> ReportTarget(
    System& system, const v1::ReportTargetRequest& request);
absl::StatusOr<v1::ReloadResponse> Reload(System& system,
                                          const v1::ReloadRequest& request);
// Does the work of Rewind. REQUIRES: the operation runs alone.
absl::Status RewindTo(const v1::Checkpoint& target,
                      const SubscriberWithSources& subscriber, System& system,
                      Transaction& transaction);

}  // namespace deltaq::server
