#pragma once

// A consumer holds the views of its last confirmed request. When the
// subscription or a DataSource has changed since, the next request is a change
// request, which brings the consumer to the present views.

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/commit/catalog.h"

namespace deltaq::server {

// Returns what the consumer holds of the DataSource's present content, or null.
const stored::ConfirmedView* FindConfirmedView(const Subscriber& subscriber,
                                               const Definition& definition);

// Returns what the next request must do for one subscribed DataSource beside
// delivering its delta, or nullopt if that is nothing or an init is due.
std::optional<stored::ViewChange> ChangeOfView(const Subscriber& subscriber,
                                               const SubscribedSource& wanted,
                                               const Source& source);

// Whether a field that the consumer holds is to be hashed, no longer hashed, or
// hashed differently. Its rows must then be replaced.
bool ChangesHashes(const Subscriber& subscriber, const SubscribedSource& wanted,
                   const Source& source);

// Whether that change reads the DataSource's queue from its very start.
bool NeedsWholeQueue(const Subscriber& subscriber,
                     const SubscribedSource& wanted, const Source& source);

// The DataSources that the consumer holds and the subscription no longer has.
std::vector<std::string> RemovedSources(const Subscriber& subscriber);

// Those, and the DataSources whose views have changed.
std::vector<std::string> ChangedSources(
    const SubscriberWithSources& subscriber);

// Whether a delta may open, and would have exactly the confirmed views. It then
// has nothing to do with the DataSources that have no new records.
bool IsSteady(
    const Subscriber& subscriber,
    absl::FunctionRef<const Source&(const std::string&)> source_named);

// Whether a request's part reads records from the queue.
bool ReadsQueue(const stored::Request::Part& part);
// The position after which it does.
Position QueueStart(const stored::Request& request,
                    const stored::Request::Part& part);

}  // namespace deltaq::server
