#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/client.h"
#include "deltaq/data_source.h"
#include "deltaq/ids.h"
#include "deltaq/subscription.h"
#include "deltaq/v1/admin.pb.h"

namespace deltaq {

// See ApplySourceRequest in admin.proto.
struct ApplyOptions {
  std::vector<std::string> drop_fields;
  bool allow_refill = false;
  bool await_snapshot = false;
};

// The calls of admin.proto, which describes them. Thread-safe.
//
// If the answer to a deletion, a reversal or a backup is lost, its retry finds
// the work done, and is refused as a second call would be.
class Admin {
 public:
  // Gets a list piece by piece, and returns whether it wants more.
  template <typename Piece>
  using Visitor = std::function<bool(const Piece&)>;

  explicit Admin(const Client& client);

  absl::StatusOr<v1::ApplySourceResponse> ApplySource(
      const DataSource& source) const;
  absl::StatusOr<v1::ApplySourceResponse> ApplySource(
      const DataSource& source, const ApplyOptions& options) const;
  absl::Status DeleteSource(std::string_view source) const;
  absl::StatusOr<v1::CreateSubscriptionResponse> CreateSubscription(
      const Subscription& subscription) const;
  absl::StatusOr<v1::AlterSubscriptionResponse> AlterSubscription(
      const Subscription& subscription, bool without_data = false) const;
  absl::Status DeleteSubscription(std::string_view subscription) const;

  absl::StatusOr<v1::CollectResponse> Collect(std::string_view source) const;
  absl::StatusOr<v1::ReverseResponse> Reverse(std::string_view source,
                                              Position position) const;
  // An empty `source` means every DataSource.
  absl::StatusOr<v1::PurgeResponse> Purge(std::string_view source = {},
                                          bool force = false) const;
  absl::Status SetExtractorPointer(
      std::string_view source, std::string_view job,
      const std::optional<std::string>& pointer) const;
  // `directory` is an absolute path on the server's machine.
  absl::Status Backup(std::string_view directory) const;
  absl::StatusOr<v1::AddDatabaseResponse> AddDatabase(
      std::string_view name, std::string_view url) const;
  // Moves the client's source system.
  absl::StatusOr<v1::MoveSystemResponse> MoveSystem(
      std::string_view database) const;

  absl::Status RemoveJob(const v1::Job& job) const;

  // The SDK sets the request's system.
  absl::StatusOr<v1::ListProblemsResponse> ListProblems(
      v1::ListProblemsRequest request = {}) const;
  absl::StatusOr<std::vector<v1::JobStatus>> ListJobs() const;
  absl::StatusOr<v1::DescribeServerResponse> DescribeServer() const;
  absl::StatusOr<v1::SourceStatus> GetSource(std::string_view source) const;
  // The definitions come without their fields.
  absl::StatusOr<std::vector<v1::SourceStatus>> ListSources() const;
  absl::StatusOr<v1::SubscriptionStatus> GetSubscription(
      std::string_view subscription) const;
  absl::StatusOr<std::vector<v1::SubscriptionStatus>> ListSubscriptions() const;
  absl::StatusOr<std::vector<v1::ExtractorStatus>> ListExtractors() const;

  // Visits the requests, newest first.
  absl::Status ListRequests(std::string_view subscription,
                            const Visitor<v1::Request>& visit) const;
  // Visits the LUWs after a position, oldest first.
  absl::Status ListLuws(std::string_view source, Position after,
                        const Visitor<v1::LuwStatus>& visit) const;
  // These two take the whole request, for its time range and its net effects.
  // The SDK sets its system and page token.
  absl::Status ListRequests(v1::ListRequestsRequest request,
                            const Visitor<v1::Request>& visit) const;
  absl::Status ListLuws(v1::ListLuwsRequest request,
                        const Visitor<v1::LuwStatus>& visit) const;
  // Visits the records page by page, oldest first. The SDK sets the request's
  // system and page token.
  absl::Status ListRecords(v1::ListRecordsRequest request,
                           const Visitor<v1::ListRecordsResponse>& visit) const;

 private:
  std::shared_ptr<ServerPool> pool_;
};

}  // namespace deltaq
