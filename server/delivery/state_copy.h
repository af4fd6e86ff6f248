#pragma once

#include <memory>
#include <string>

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/staging.h"

namespace deltaq::server {

// Makes the copies of a preparing request, opens the request, and replies. They
// hold rows of the state or, in a net delta, the net changes.
// REQUIRES: each part's copy has its id from `staging`. A copy of the state is
// among the running copies of its DataSource, and `subscriber` is as of the
// request's end.
void CopyState(std::shared_ptr<System> system, SubscriberWithSources subscriber,
               stored::Request request, v1::Netting netting, Staging staging,
               Reply<v1::OpenResponse> reply);

// Cancels the requests whose copies a restart has interrupted.
absl::Status CancelPreparingRequests(System& system);

}  // namespace deltaq::server
