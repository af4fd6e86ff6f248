// Hands each call to the folder that does its work.

#include "server/engine/engine.h"

#include "server/admin/calls.h"
#include "server/delivery/calls.h"
#include "server/delivery/state_copy.h"
#include "server/ingest/calls.h"
#include "server/upkeep/calls.h"

namespace deltaq::server {

absl::StatusOr<std::shared_ptr<Engine>> Engine::Load(Environment environment,
                                                     const std::string& name) {
  DQ_ASSIGN(auto system, System::Load(std::move(environment), name));
  auto engine = std::make_shared<Engine>(system);
  DQ_TRY(CancelPreparingRequests(*system));
  return engine;
}

Engine::Engine(std::shared_ptr<System> system)
    : system_(std::move(system)),
      tick_times_(std::make_unique<TickTimes>(
          TickTimes{.clean_up = system_->environment().now()})) {}

Engine::~Engine() { Close(); }

bool Engine::closed() const { return system_->store().closed(); }

void Engine::Close() { system_->Close(); }

absl::Status Engine::CheckTrouble() { return system_->CheckTrouble(); }

absl::Status Engine::Tick() { return server::Tick(*system_, *tick_times_); }

absl::StatusOr<v1::PurgeResponse> Engine::Salvage() {
  return server::Salvage(*system_);
}

absl::StatusOr<v1::DescribeSourceResponse> Engine::DescribeSource(
    const v1::DescribeSourceRequest& request) {
  return server::DescribeSource(*system_, request);
}

void Engine::Push(v1::PushRequest request, Reply<v1::PushResponse> reply) {
  server::Push(*system_, std::move(request), std::move(reply));
}

void Engine::PushBatch(v1::PushBatchRequest request,
                       Reply<v1::PushBatchResponse> reply) {
  server::PushBatch(*system_, std::move(request), std::move(reply));
}

absl::StatusOr<std::unique_ptr<Upload>> Engine::BeginUpload(
    const v1::UploadHeader& header) {
  return server::BeginUpload(*system_, header);
}

absl::StatusOr<v1::GetExtractorResponse> Engine::GetExtractor(
    const v1::GetExtractorRequest& request) {
  return server::GetExtractor(*system_, request);
}

absl::StatusOr<v1::ListMemosResponse> Engine::ListMemos(
    const v1::ListMemosRequest& request) {
  return server::ListMemos(*system_, request);
}

void Engine::FindKeys(v1::FindKeysRequest request,
                      Reply<v1::FindKeysResponse> reply) {
  server::FindKeys(*system_, std::move(request), std::move(reply));
}

absl::StatusOr<v1::FailExtractorResponse> Engine::FailExtractor(
    const v1::FailExtractorRequest& request) {
  return server::FailExtractor(*system_, request);
}

absl::StatusOr<v1::DescribeSubscriptionResponse> Engine::DescribeSubscription(
    const v1::DescribeSubscriptionRequest& request) {
  return server::DescribeSubscription(*system_, request);
}

absl::StatusOr<v1::SettleResponse> Engine::Settle(
    const v1::SettleRequest& request) {
  return server::Settle(*system_, request);
}

void Engine::Open(const v1::OpenRequest& request,
                  Reply<v1::OpenResponse> reply) {
  server::Open(*system_, request, std::move(reply));
}

std::shared_ptr<void> Engine::Watch(WaitingOpen waiting) {
  return server::Watch(*system_, std::move(waiting));
}

absl::StatusOr<std::unique_ptr<Delivery>> Engine::Read(
    const v1::ReadRequest& request) {
  return server::Read(*system_, request);
}

void Engine::NoteReaderLeft(RequestId full) {
  system_->readers().NoteBreak(full, system_->environment().now());
}

absl::StatusOr<v1::AcknowledgeResponse> Engine::Acknowledge(
    const v1::AcknowledgeRequest& request) {
  return server::Acknowledge(*system_, request);
}

absl::StatusOr<v1::FailResponse> Engine::Fail(const v1::FailRequest& request) {
  return server::Fail(*system_, request);
}

absl::StatusOr<v1::RewindResponse> Engine::Rewind(
    const v1::RewindRequest& request) {
  return server::Rewind(*system_, request);
}

absl::StatusOr<v1::ResetResponse> Engine::Reset(
    const v1::ResetRequest& request) {
  return server::Reset(*system_, request);
}

absl::StatusOr<v1::ReloadResponse> Engine::Reload(
    const v1::ReloadRequest& request) {
  return server::Reload(*system_, request);
}

absl::StatusOr<v1::ReportTargetResponse> Engine::ReportTarget(
    const v1::ReportTargetRequest& request) {
  return server::ReportTarget(*system_, request);
}

absl::StatusOr<v1::ApplySourceResponse> Engine::ApplySource(
    const v1::ApplySourceRequest& request) {
  return server::ApplySource(*system_, request);
}

absl::StatusOr<v1::DeleteSourceResponse> Engine::DeleteSource(
    const v1::DeleteSourceRequest& request) {
  return server::DeleteSource(*system_, request);
}

absl::StatusOr<v1::CreateSubscriptionResponse> Engine::CreateSubscription(
    const v1::CreateSubscriptionRequest& request) {
  return server::CreateSubscription(*system_, request);
}

absl::StatusOr<v1::AlterSubscriptionResponse> Engine::AlterSubscription(
    const v1::AlterSubscriptionRequest& request) {
  return server::AlterSubscription(*system_, request);
}

absl::StatusOr<v1::DeleteSubscriptionResponse> Engine::DeleteSubscription(
    const v1::DeleteSubscriptionRequest& request) {
  return server::DeleteSubscription(*system_, request);
}

absl::StatusOr<v1::CollectResponse> Engine::Collect(
    const v1::CollectRequest& request) {
  return server::Collect(*system_, request);
}

void Engine::Reverse(const v1::ReverseRequest& request,
                     Reply<v1::ReverseResponse> reply) {
  server::Reverse(*system_, request, std::move(reply));
}

absl::StatusOr<v1::PurgeResponse> Engine::Purge(
    const v1::PurgeRequest& request) {
  return server::Purge(*system_, request);
}

absl::StatusOr<v1::SetExtractorPointerResponse> Engine::SetExtractorPointer(
    const v1::SetExtractorPointerRequest& request) {
  return server::SetExtractorPointer(*system_, request);
}

absl::StatusOr<v1::ReportJobResponse> Engine::ReportJob(
    const v1::ReportJobRequest& request) {
  return server::ReportJob(*system_, request);
}

absl::StatusOr<v1::RemoveJobResponse> Engine::RemoveJob(
    const v1::RemoveJobRequest& request) {
  return server::RemoveJob(*system_, request);
}

absl::StatusOr<v1::ListJobsResponse> Engine::ListJobs(
    const v1::ListJobsRequest& request) {
  return server::ListJobs(*system_, request);
}

absl::StatusOr<v1::ListSourcesResponse> Engine::ListSources(
    const v1::ListSourcesRequest& request) {
  return server::ListSources(*system_, request);
}

absl::StatusOr<v1::ListSubscriptionsResponse> Engine::ListSubscriptions(
    const v1::ListSubscriptionsRequest& request) {
  return server::ListSubscriptions(*system_, request);
}

absl::StatusOr<v1::ListExtractorsResponse> Engine::ListExtractors(
    const v1::ListExtractorsRequest& request) {
  return server::ListExtractors(*system_, request);
}

absl::StatusOr<v1::ListRequestsResponse> Engine::ListRequests(
    const v1::ListRequestsRequest& request) {
  return server::ListRequests(*system_, request);
}

absl::StatusOr<v1::ListLuwsResponse> Engine::ListLuws(
    const v1::ListLuwsRequest& request) {
  return server::ListLuws(*system_, request);
}

absl::StatusOr<v1::ListRecordsResponse> Engine::ListRecords(
    const v1::ListRecordsRequest& request) {
  return server::ListRecords(*system_, request);
}

}  // namespace deltaq::server
