#pragma once

#include <memory>
#include <string>

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/staging.h"

namespace deltaq::server {

// Copies the state for a preparing request, opens the request, and replies.
// REQUIRES: each part's copy has its id from `staging`, and is among the
// running copies of its DataSource. `subscriber` is as of the request's end.
void CopyState(std::shared_ptr<System> system, SubscriberWithSources subscriber,
               stored::Request request, Staging staging,
               Reply<v1::OpenResponse> reply);

// Cancels the requests whose copies a restart has interrupted.
absl::Status CancelPreparingRequests(System& system);

}  // namespace deltaq::server
