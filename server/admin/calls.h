#pragma once

// The calls that define and describe DataSources and subscriptions. Each is the
// RPC of its name, and lies in the file that its comment names.

#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/consumer.pb.h"
#include "deltaq/v1/producer.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// sources.cc
absl::StatusOr<v1::ApplySourceResponse> ApplySource(
    System& system, const v1::ApplySourceRequest& request);
absl::StatusOr<v1::DeleteSourceResponse> DeleteSource(
    System& system, const v1::DeleteSourceRequest& request);

// subscriptions.cc
absl::StatusOr<v1::CreateSubscriptionResponse> CreateSubscription(
    System& system, const v1::CreateSubscriptionRequest& request);
absl::StatusOr<v1::AlterSubscriptionResponse> AlterSubscription(
    System& system, const v1::AlterSubscriptionRequest& request);
absl::StatusOr<v1::DeleteSubscriptionResponse> DeleteSubscription(
    System& system, const v1::DeleteSubscriptionRequest& request);

// status.cc
absl::StatusOr<v1::DescribeSourceResponse> DescribeSource(
    System& system, const v1::DescribeSourceRequest& request);
absl::StatusOr<v1::DescribeSubscriptionResponse> DescribeSubscription(
    System& system, const v1::DescribeSubscriptionRequest& request);
absl::StatusOr<v1::ListSourcesResponse> ListSources(
    System& system, const v1::ListSourcesRequest& request);
absl::StatusOr<v1::ListSubscriptionsResponse> ListSubscriptions(
    System& system, const v1::ListSubscriptionsRequest& request);
absl::StatusOr<v1::ListRequestsResponse> ListRequests(
    System& system, const v1::ListRequestsRequest& request);

// jobs.cc
absl::StatusOr<v1::ReportJobResponse> ReportJob(
    System& system, const v1::ReportJobRequest& request);
absl::StatusOr<v1::RemoveJobResponse> RemoveJob(
    System& system, const v1::RemoveJobRequest& request);
absl::StatusOr<v1::ListJobsResponse> ListJobs(
    System& system, const v1::ListJobsRequest& request);

// browse.cc
absl::StatusOr<v1::ListLuwsResponse> ListLuws(
    System& system, const v1::ListLuwsRequest& request);
absl::StatusOr<v1::ListRecordsResponse> ListRecords(
    System& system, const v1::ListRecordsRequest& request);

}  // namespace deltaq::server
