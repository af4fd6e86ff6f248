#pragma once

#include <initializer_list>
#include <string_view>

#include "absl/status/status.h"
#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/consumer.pb.h"
#include "deltaq/v1/producer.pb.h"
#include "server/access/caller.h"

// Who may make which request, over gRPC and HTTP alike. A refusal is
// kForbidden, and never depends on what exists.
namespace deltaq::server {

// Returns OK if the caller has one of the roles.
absl::Status RequireRole(const Caller& caller,
                         std::initializer_list<Role> roles);

// Each checks the role, the source system, and every name in the request.
absl::Status Authorize(const Caller&, const v1::DescribeSourceRequest&);
absl::Status Authorize(const Caller&, const v1::PushRequest&);
absl::Status Authorize(const Caller&, const v1::PushBatchRequest&);
absl::Status Authorize(const Caller&, const v1::UploadRequest&);
absl::Status Authorize(const Caller&, const v1::GetExtractorRequest&);
absl::Status Authorize(const Caller&, const v1::ListMemosRequest&);
absl::Status Authorize(const Caller&, const v1::FindKeysRequest&);
absl::Status Authorize(const Caller&, const v1::FailExtractorRequest&);
absl::Status Authorize(const Caller&, const v1::ServeExtractorRequest&);

absl::Status Authorize(const Caller&, const v1::DescribeSubscriptionRequest&);
absl::Status Authorize(const Caller&, const v1::OpenRequest&);
absl::Status Authorize(const Caller&, const v1::SettleRequest&);
absl::Status Authorize(const Caller&, const v1::ReadRequest&);
absl::Status Authorize(const Caller&, const v1::AcknowledgeRequest&);
absl::Status Authorize(const Caller&, const v1::FailRequest&);
absl::Status Authorize(const Caller&, const v1::RewindRequest&);
absl::Status Authorize(const Caller&, const v1::ResetRequest&);
absl::Status Authorize(const Caller&, const v1::ReloadRequest&);
absl::Status Authorize(const Caller&, const v1::ReportTargetRequest&);

absl::Status Authorize(const Caller&, const v1::ApplySourceRequest&);
absl::Status Authorize(const Caller&, const v1::DeleteSourceRequest&);
absl::Status Authorize(const Caller&, const v1::CreateSubscriptionRequest&);
absl::Status Authorize(const Caller&, const v1::AlterSubscriptionRequest&);
absl::Status Authorize(const Caller&, const v1::DeleteSubscriptionRequest&);
absl::Status Authorize(const Caller&, const v1::CollectRequest&);
absl::Status Authorize(const Caller&, const v1::ReverseRequest&);
absl::Status Authorize(const Caller&, const v1::PurgeRequest&);
absl::Status Authorize(const Caller&, const v1::SetExtractorPointerRequest&);
absl::Status Authorize(const Caller&, const v1::BackupRequest&);
absl::Status Authorize(const Caller&, const v1::AddDatabaseRequest&);
absl::Status Authorize(const Caller&, const v1::MoveSystemRequest&);

absl::Status Authorize(const Caller&, const v1::ReportJobRequest&);
absl::Status Authorize(const Caller&, const v1::RemoveJobRequest&);
absl::Status Authorize(const Caller&, const v1::ListJobsRequest&);
absl::Status Authorize(const Caller&, const v1::ListProblemsRequest&);

absl::Status Authorize(const Caller&, const v1::DescribeServerRequest&);
absl::Status Authorize(const Caller&, const v1::ListSourcesRequest&);
absl::Status Authorize(const Caller&, const v1::ListSubscriptionsRequest&);
absl::Status Authorize(const Caller&, const v1::ListExtractorsRequest&);
absl::Status Authorize(const Caller&, const v1::ListRequestsRequest&);
absl::Status Authorize(const Caller&, const v1::ListLuwsRequest&);
absl::Status Authorize(const Caller&, const v1::ListRecordsRequest&);

// The role odata keeps its subscriptions when a DataSource leaves its scope, so
// whatever delivers records also checks this.
absl::Status CheckMayReceive(const Caller& caller,
                             std::string_view subscription,
                             std::string_view source);

// Checks only the role, which is known before the request has been read.
template <typename Request>
absl::Status RequireRoleFor(const Caller& caller) {
  return Authorize(Caller{caller.name, caller.roles},
                   Request::default_instance());
}

// Each removes from a response what lies outside the caller's scopes.
void RemoveOutOfScope(const Caller&, v1::DescribeServerResponse&);
void RemoveOutOfScope(const Caller&, v1::ListSourcesResponse&);
void RemoveOutOfScope(const Caller&, v1::ListSubscriptionsResponse&);
void RemoveOutOfScope(const Caller&, v1::ListExtractorsResponse&);
void RemoveOutOfScope(const Caller&, v1::ListJobsResponse&);
void RemoveOutOfScope(const Caller&, v1::ListRecordsResponse&);

}  // namespace deltaq::server
