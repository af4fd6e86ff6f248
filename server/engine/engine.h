#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/consumer.pb.h"
#include "deltaq/v1/producer.pb.h"
#include "server/commit/environment.h"
#include "server/delivery/read.h"
#include "server/delivery/waiting_open.h"
#include "server/ingest/upload.h"

namespace deltaq::server {

class System;
struct TickTimes;

// One source system. The methods are the RPCs of the same names, and ignore the
// requests' `system`. They are thread-safe, and may block on the store unless
// they say otherwise.
//
// An engine closes when it loses its claim, or when a commit's outcome is
// unknown. From then on every call fails with a retryable error, and its owner
// loads a new engine.
class Engine {
 public:
  // Claims the system, and finishes or drops whatever a crash interrupted.
  static absl::StatusOr<std::shared_ptr<Engine>> Load(Environment environment,
                                                      const std::string& name);

  explicit Engine(std::shared_ptr<System> system);
  ~Engine();

  // These three do not block.
  bool closed() const;
  void Close();
  // Returns an error while the store stalls or refuses writes. The engine gets
  // over that by itself.
  absl::Status CheckTrouble();

  // Does what is due: collective runs, expiry and clean-up. Call it about once
  // a second, one call at a time. With nothing due, it touches no store.
  absl::Status Tick();

  // After the store was repaired: drops what cannot be read any more, and cuts
  // off every subscription. Nothing else may run beside it.
  absl::StatusOr<v1::PurgeResponse> Salvage();

  // Producers.
  absl::StatusOr<v1::DescribeSourceResponse> DescribeSource(
      const v1::DescribeSourceRequest& request);
  void Push(v1::PushRequest request, Reply<v1::PushResponse> reply);
  void PushBatch(v1::PushBatchRequest request,
                 Reply<v1::PushBatchResponse> reply);
  absl::StatusOr<std::unique_ptr<Upload>> BeginUpload(
      const v1::UploadHeader& header);
  absl::StatusOr<v1::GetExtractorResponse> GetExtractor(
      const v1::GetExtractorRequest& request);
  absl::StatusOr<v1::ListMemosResponse> ListMemos(
      const v1::ListMemosRequest& request);
  void FindKeys(v1::FindKeysRequest request, Reply<v1::FindKeysResponse> reply);
  absl::StatusOr<v1::FailExtractorResponse> FailExtractor(
      const v1::FailExtractorRequest& request);

  // Consumers.
  absl::StatusOr<v1::DescribeSubscriptionResponse> DescribeSubscription(
      const v1::DescribeSubscriptionRequest& request);
  // Ignores the request's `open`.
  absl::StatusOr<v1::SettleResponse> Settle(const v1::SettleRequest& request);
  // Never waits for records or for another reader: the caller tries again after
  // a Watch, or after kReaderActive. A `wait` only turns the refusal of a held
  // subscription into an answer without a request.
  void Open(const v1::OpenRequest& request, Reply<v1::OpenResponse> reply);
  // Watches for what an Open that starts after this could miss. Dropping the
  // result ends the watch. Never blocks.
  [[nodiscard]] std::shared_ptr<void> Watch(WaitingOpen waiting);
  absl::StatusOr<std::unique_ptr<Delivery>> Read(
      const v1::ReadRequest& request);
  // Lets a full request expire early, unless somebody comes to read it. Never
  // blocks.
  void NoteReaderLeft(RequestId full);
  absl::StatusOr<v1::AcknowledgeResponse> Acknowledge(
      const v1::AcknowledgeRequest& request);
  absl::StatusOr<v1::FailResponse> Fail(const v1::FailRequest& request);
  absl::StatusOr<v1::RewindResponse> Rewind(const v1::RewindRequest& request);
  absl::StatusOr<v1::ResetResponse> Reset(const v1::ResetRequest& request);
  absl::StatusOr<v1::ReloadResponse> Reload(const v1::ReloadRequest& request);
  absl::StatusOr<v1::ReportTargetResponse> ReportTarget(
      const v1::ReportTargetRequest& request);

  // Operators.
  absl::StatusOr<v1::ApplySourceResponse> ApplySource(
      const v1::ApplySourceRequest& request);
  absl::StatusOr<v1::DeleteSourceResponse> DeleteSource(
      const v1::DeleteSourceRequest& request);
  absl::StatusOr<v1::CreateSubscriptionResponse> CreateSubscription(
      const v1::CreateSubscriptionRequest& request);
  absl::StatusOr<v1::AlterSubscriptionResponse> AlterSubscription(
      const v1::AlterSubscriptionRequest& request);
  absl::StatusOr<v1::DeleteSubscriptionResponse> DeleteSubscription(
      const v1::DeleteSubscriptionRequest& request);
  absl::StatusOr<v1::CollectResponse> Collect(
      const v1::CollectRequest& request);
  void Reverse(const v1::ReverseRequest& request,
               Reply<v1::ReverseResponse> reply);
  absl::StatusOr<v1::PurgeResponse> Purge(const v1::PurgeRequest& request);
  absl::StatusOr<v1::SetExtractorPointerResponse> SetExtractorPointer(
      const v1::SetExtractorPointerRequest& request);

  absl::StatusOr<v1::ReportJobResponse> ReportJob(
      const v1::ReportJobRequest& request);
  absl::StatusOr<v1::RemoveJobResponse> RemoveJob(
      const v1::RemoveJobRequest& request);

  absl::StatusOr<v1::ListJobsResponse> ListJobs(
      const v1::ListJobsRequest& request);
  absl::StatusOr<v1::ListSourcesResponse> ListSources(
      const v1::ListSourcesRequest& request);
  absl::StatusOr<v1::ListSubscriptionsResponse> ListSubscriptions(
      const v1::ListSubscriptionsRequest& request);
  absl::StatusOr<v1::ListExtractorsResponse> ListExtractors(
      const v1::ListExtractorsRequest& request);
  absl::StatusOr<v1::ListRequestsResponse> ListRequests(
      const v1::ListRequestsRequest& request);
  absl::StatusOr<v1::ListLuwsResponse> ListLuws(
      const v1::ListLuwsRequest& request);
  absl::StatusOr<v1::ListRecordsResponse> ListRecords(
      const v1::ListRecordsRequest& request);

 private:
  // Shared with the tasks, uploads and deliveries that may outlast the engine.
  std::shared_ptr<System> system_;
  std::unique_ptr<TickTimes> tick_times_;
};

}  // namespace deltaq::server
