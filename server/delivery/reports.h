#pragma once

// Subscriptions and requests in the form that callers get.

#include <string>

#include "deltaq/v1/consumer.pb.h"
#include "model/rules/view.h"
#include "server/commit/system.h"

namespace deltaq::server {

// What a request's part delivers, apart from an adjustment.
absl::StatusOr<View> ViewOf(const Definition& definition,
                            const stored::Request::Part& part);

// The view for one section of a part. With an adjustment, the queue's records
// come as the consumer's old view would have had them. The images of the copy
// are already selected, and some of them lie outside the new selection.
absl::StatusOr<View> ViewOfSection(const Definition& definition,
                                   stored::Request::Part part, bool is_copy);

// What a request that opened now would deliver of each DataSource.
absl::StatusOr<google::protobuf::RepeatedPtrField<v1::SourceView>>
ReportPresentViews(const SubscriberWithSources& subscriber);

// Leaves out the request's DataSources, as listings do.
v1::Request ReportRequest(const stored::Request& request,
                          const std::string& subscription,
                          const stored::Epochs& epochs);

// The answer to Open: the request, and what it delivers of each DataSource.
// That is left out if it is the same as in the request `known`.
absl::StatusOr<v1::OpenResponse> ReportOpened(System& system,
                                              const std::string& subscription,
                                              const stored::Request& request,
                                              RequestId known = {});

absl::StatusOr<v1::SubscriptionStatus> ReportSubscription(
    System& system, const SubscriberWithSources& subscriber,
    bool with_backlogs = false);

}  // namespace deltaq::server
