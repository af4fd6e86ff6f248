#pragma once

// A user's subscription to a service, in terms of delta tokens. OData has no
// acknowledgement: presenting a token says that the client holds all up to
// there.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/subscription.h"
#include "server/http/odata/service.h"

namespace deltaq::server::odata {

// Creates one of the user's two subscriptions, in place of a different one.
absl::Status Subscribe(const DataService& service,
                       const Subscription& subscription, bool temporary);

// Starts the subscription over, and returns the id of its init.
absl::StatusOr<uint64_t> OpenInit(const DataService& service,
                                  const SubscribedSource& subscribed);

// Returns the subscription as its init has frozen it.
absl::StatusOr<SubscribedSource> FindFrozen(const DataService& service);

// Moves the pointer to the end of `request`, and returns the id of the delta
// that follows, or nullopt if there is nothing new.
absl::StatusOr<std::optional<uint64_t>> OpenDeltaAfter(
    const DataService& service, uint64_t request);

// Returns the requests since the init whose last pages have been served, oldest
// first. There are none without a subscription.
absl::StatusOr<std::vector<v1::Request>> ListServedRequests(
    const DataService& service);

// Deletes the subscription, and returns whether there was one.
absl::StatusOr<bool> Terminate(const DataService& service);

}  // namespace deltaq::server::odata
