#pragma once

#include <memory>
#include <string>

#include "server/engine/engine.h"
#include "server/commit/staging.h"

namespace deltaq::server {

// Copies the state for a preparing request, opens the request, and replies.
// Each part with a copy has its id from `staging`, and its DataSource knows the
// copy.
void CopyState(std::shared_ptr<System> system, SubscriberSnapshot snapshot,
               stored::Request request, Staging staging,
               Reply<v1::OpenResponse> reply);

}  // namespace deltaq::server
