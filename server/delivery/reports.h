#pragma once

// The catalog's content as the wire's messages.

#include <string>

#include "deltaq/v1/consumer.pb.h"
#include "model/rules/view.h"
#include "server/commit/system.h"

namespace deltaq::server {

// For a set_allocated_ method. Null for 0, which means never.
google::protobuf::Timestamp* ReportTime(int64_t micros);

v1::Totals ReportTotals(const stored::Totals& totals);
v1::Totals ReportBetween(const stored::Totals& start,
                         const stored::Totals& end);

// A caller's message, cut to a length that is worth keeping.
std::string Shortened(const std::string& message);

// What a request's part delivers.
absl::StatusOr<View> ViewOf(const SubscribedSource& subscribed,
                            const Definition& definition,
                            const stored::Request::Part& part);
absl::StatusOr<v1::SourceView> ReportView(const SubscribedSource& subscribed,
                                          const Definition& definition,
                                          const stored::Request::Part& part);

// As in listings.
v1::Request ReportRequest(const stored::Request& request,
                          const std::string& subscription,
                          const stored::Epochs& epochs);

// With its sources.
absl::StatusOr<v1::OpenResponse> ReportOpened(System& system,
                                              const std::string& subscription,
                                              const stored::Request& request);

absl::StatusOr<v1::SubscriptionStatus> ReportSubscription(
    System& system, const SubscriberSnapshot& snapshot);

}  // namespace deltaq::server
