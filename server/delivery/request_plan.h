#pragma once

// What a new request will carry. A plan has no id and no attempt yet.

#include <optional>
#include <span>

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// Returns nullopt if there is nothing new. It may read the queue, so call it
// outside the commit.
absl::StatusOr<std::optional<stored::Request>> PlanDelta(
    storage::ClaimedStore& store, const SubscriberWithSources& subscriber,
    const v1::OpenRequest& call);

// An init, an init without data, or a full request, at the head. A part that is
// to come from the state has an empty copy.
absl::StatusOr<stored::Request> PlanAtHead(
    const SubscriberWithSources& subscriber, const v1::OpenRequest& call,
    stored::Request::Mode mode, const Limits& limits);

// Refuses a request whose records are no longer there.
absl::Status CheckRepeatable(const stored::Request& request,
                             std::span<const Source> sources);

}  // namespace deltaq::server
