#pragma once

// What a new request will carry. A plan has no id and no attempt yet.

#include <optional>

#include "deltaq/v1/consumer.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// Returns nullopt if there is nothing new. It may read the queue, so call it
// outside the commit. `steady` is what IsSteady says; the subscriber then needs
// only its busy DataSources. REQUIRES: no view has changed.
absl::StatusOr<std::optional<stored::Request>> PlanDelta(
    storage::ClaimedStore& store, const SubscriberWithSources& subscriber,
    const v1::OpenRequest& call, bool steady);

// An init, an init without data, or a full request, at the head. A part that is
// to come from the state has an empty copy.
absl::StatusOr<stored::Request> PlanAtHead(
    const SubscriberWithSources& subscriber, const v1::OpenRequest& call,
    stored::Request::Mode mode, const Limits& limits);

// A change request, at the head. Its copies are empty too.
// REQUIRES: some view has changed.
absl::StatusOr<stored::Request> PlanChange(
    const SubscriberWithSources& subscriber, const v1::OpenRequest& call);

// Refuses a change of a view that no request could ever deliver, because the
// rows that it needs are neither in a state nor in the queue.
absl::Status CheckCanFollowChange(const Subscriber& subscriber,
                                  const SubscribedSource& wanted,
                                  const Source& source);

absl::StatusOr<const SubscribedSource*> FindSubscribed(
    const Subscription& subscription, const std::string& source);

// Whether a refill has discarded the queued records of a request's part. They
// are left out, since the next request replaces all rows of that DataSource.
bool WasDiscarded(const stored::Request::Part& part, const Source& source);

// Refuses a request whose records are no longer there.
absl::Status CheckRepeatable(const stored::Request& request,
                             const SubscriberWithSources& subscriber);

}  // namespace deltaq::server
