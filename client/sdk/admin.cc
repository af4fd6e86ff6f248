#include "deltaq/admin.h"

#include <algorithm>

#include "client/sdk/call.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

using AdminStub = v1::Admin::Stub;

constexpr uint32_t kLargestPage = 1'000;

// `visit` gets each page, and returns whether it wants another.
template <typename Method, typename Request, typename Visit>
absl::Status ForEachPage(ServerPool& pool, Method method, Request& request,
                         const Visit& visit) {
  if (request.page_size() == 0) {
    request.set_page_size(kLargestPage);
  }
  while (true) {
    DQ_ASSIGN(const auto page, Call(pool, method, request));
    if (!visit(page) || page.next_page_token().empty()) {
      return absl::OkStatus();
    }
    request.set_page_token(page.next_page_token());
  }
}

template <typename Method, typename Request, typename Page, typename Item>
absl::StatusOr<std::vector<Item>> ListAll(
    ServerPool& pool, Method method, Request& request,
    const google::protobuf::RepeatedPtrField<Item>& (Page::*items)() const) {
  std::vector<Item> all;
  DQ_TRY(ForEachPage(pool, method, request, [&](const Page& page) {
    all.insert(all.end(), (page.*items)().begin(), (page.*items)().end());
    return true;
  }));
  return all;
}

// To the server, an empty name means all.
absl::Status CheckNamed(std::string_view name) {
  return name.empty() ? Error(Reason::kInvalidArgument, "the name is empty")
                      : absl::OkStatus();
}

template <typename Item>
absl::StatusOr<Item> OnlyOne(absl::StatusOr<std::vector<Item>> listed) {
  DQ_TRY(listed.status());
  if (listed->size() != 1) {
    return absl::InternalError("the server did not list what was asked for");
  }
  return std::move(listed->front());
}

v1::Subscription WithHashKeys(const Subscription& subscription) {
  v1::Subscription wire = ToWire(subscription);
  for (int i = 0; i < wire.sources_size(); ++i) {
    wire.mutable_sources(i)->set_hash_key(subscription.sources[i].hash_key);
  }
  return wire;
}

// A server that does not know hashed fields ignores them.
absl::Status CheckServerHashes(const Admin& admin, const Subscription& sent) {
  if (std::ranges::all_of(sent.sources, [](const SubscribedSource& source) {
        return source.hashed_fields.empty();
      })) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const auto status, admin.GetSubscription(sent.name));
  for (const v1::SubscribedSource& source : status.subscription().sources()) {
    if (!source.hashed_fields().empty()) {
      return absl::OkStatus();
    }
  }
  return Error(Reason::kUnsupported,
               "this server cannot hash fields, so subscription " + sent.name +
                   " now delivers them in clear; delete it, and upgrade the "
                   "server");
}

}  // namespace

Admin::Admin(const Client& client) : pool_(client.pool_) {}

absl::StatusOr<v1::ApplySourceResponse> Admin::ApplySource(
    const DataSource& source) const {
  return ApplySource(source, {});
}

absl::StatusOr<v1::ApplySourceResponse> Admin::ApplySource(
    const DataSource& source, const ApplyOptions& options) const {
  v1::ApplySourceRequest request;
  *request.mutable_source() = ToWire(source);
  request.mutable_drop_fields()->Add(options.drop_fields.begin(),
                                     options.drop_fields.end());
  request.set_allow_refill(options.allow_refill);
  request.set_await_snapshot(options.await_snapshot);
  return Call(*pool_, &AdminStub::ApplySource, request);
}

absl::Status Admin::DeleteSource(std::string_view source) const {
  v1::DeleteSourceRequest request;
  request.set_source(std::string(source));
  return Call(*pool_, &AdminStub::DeleteSource, request, CallLength::kLong)
      .status();
}

absl::StatusOr<v1::CreateSubscriptionResponse> Admin::CreateSubscription(
    const Subscription& subscription) const {
  v1::CreateSubscriptionRequest request;
  *request.mutable_subscription() = WithHashKeys(subscription);
  DQ_ASSIGN(v1::CreateSubscriptionResponse response,
            Call(*pool_, &AdminStub::CreateSubscription, request));
  DQ_TRY(CheckServerHashes(*this, subscription));
  return response;
}

absl::StatusOr<v1::AlterSubscriptionResponse> Admin::AlterSubscription(
    const Subscription& subscription, bool without_data) const {
  v1::AlterSubscriptionRequest request;
  *request.mutable_subscription() = WithHashKeys(subscription);
  request.set_without_data(without_data);
  DQ_ASSIGN(v1::AlterSubscriptionResponse response,
            Call(*pool_, &AdminStub::AlterSubscription, request));
  DQ_TRY(CheckServerHashes(*this, subscription));
  return response;
}

absl::Status Admin::DeleteSubscription(std::string_view subscription) const {
  v1::DeleteSubscriptionRequest request;
  request.set_subscription(std::string(subscription));
  return Call(*pool_, &AdminStub::DeleteSubscription, request).status();
}

absl::StatusOr<v1::CollectResponse> Admin::Collect(
    std::string_view source) const {
  v1::CollectRequest request;
  request.set_source(std::string(source));
  return Call(*pool_, &AdminStub::Collect, request);
}

absl::StatusOr<v1::ReverseResponse> Admin::Reverse(std::string_view source,
                                                   Position position) const {
  v1::ReverseRequest request;
  request.set_source(std::string(source));
  request.set_position(Number(position));
  return Call(*pool_, &AdminStub::Reverse, request, CallLength::kLong);
}

absl::StatusOr<v1::PurgeResponse> Admin::Purge(std::string_view source,
                                               bool force) const {
  v1::PurgeRequest request;
  request.set_source(std::string(source));
  request.set_force(force);
  return Call(*pool_, &AdminStub::Purge, request, CallLength::kLong);
}

absl::Status Admin::SetExtractorPointer(
    std::string_view source, std::string_view job,
    const std::optional<std::string>& pointer) const {
  v1::SetExtractorPointerRequest request;
  request.set_source(std::string(source));
  request.set_job(std::string(job));
  if (pointer) {
    request.set_pointer(*pointer);
  }
  return Call(*pool_, &AdminStub::SetExtractorPointer, request).status();
}

absl::Status Admin::Backup(std::string_view directory) const {
  v1::BackupRequest request;
  request.set_directory(std::string(directory));
  return Call(*pool_, &AdminStub::Backup, request, CallLength::kLong).status();
}

absl::Status Admin::RemoveJob(const v1::Job& job) const {
  v1::RemoveJobRequest request;
  *request.mutable_job() = job;
  return Call(*pool_, &AdminStub::RemoveJob, request).status();
}

absl::StatusOr<v1::ListProblemsResponse> Admin::ListProblems(
    v1::ListProblemsRequest request) const {
  return Call(*pool_, &AdminStub::ListProblems, request);
}

absl::StatusOr<std::vector<v1::JobStatus>> Admin::ListJobs() const {
  v1::ListJobsRequest request;
  return ListAll(*pool_, &AdminStub::ListJobs, request,
                 &v1::ListJobsResponse::jobs);
}

absl::StatusOr<v1::AddDatabaseResponse> Admin::AddDatabase(
    std::string_view name, std::string_view url) const {
  v1::AddDatabaseRequest request;
  request.set_name(std::string(name));
  request.set_url(std::string(url));
  return Call(*pool_, &AdminStub::AddDatabase, request);
}

absl::StatusOr<v1::MoveSystemResponse> Admin::MoveSystem(
    std::string_view database) const {
  v1::MoveSystemRequest request;
  request.set_database(std::string(database));
  return Call(*pool_, &AdminStub::MoveSystem, request, CallLength::kLong);
}

absl::StatusOr<v1::DescribeServerResponse> Admin::DescribeServer() const {
  v1::DescribeServerRequest request;
  return Call(*pool_, &AdminStub::DescribeServer, request);
}

absl::StatusOr<v1::SourceStatus> Admin::GetSource(
    std::string_view source) const {
  DQ_TRY(CheckNamed(source));
  v1::ListSourcesRequest request;
  request.set_source(std::string(source));
  return OnlyOne(ListAll(*pool_, &AdminStub::ListSources, request,
                         &v1::ListSourcesResponse::sources));
}

absl::StatusOr<std::vector<v1::SourceStatus>> Admin::ListSources() const {
  v1::ListSourcesRequest request;
  request.set_omit_fields(true);
  return ListAll(*pool_, &AdminStub::ListSources, request,
                 &v1::ListSourcesResponse::sources);
}

absl::StatusOr<v1::SubscriptionStatus> Admin::GetSubscription(
    std::string_view subscription) const {
  DQ_TRY(CheckNamed(subscription));
  v1::ListSubscriptionsRequest request;
  request.set_subscription(std::string(subscription));
  return OnlyOne(ListAll(*pool_, &AdminStub::ListSubscriptions, request,
                         &v1::ListSubscriptionsResponse::subscriptions));
}

absl::StatusOr<std::vector<v1::SubscriptionStatus>> Admin::ListSubscriptions()
    const {
  v1::ListSubscriptionsRequest request;
  return ListAll(*pool_, &AdminStub::ListSubscriptions, request,
                 &v1::ListSubscriptionsResponse::subscriptions);
}

absl::StatusOr<std::vector<v1::ExtractorStatus>> Admin::ListExtractors() const {
  v1::ListExtractorsRequest request;
  return ListAll(*pool_, &AdminStub::ListExtractors, request,
                 &v1::ListExtractorsResponse::extractors);
}

absl::Status Admin::ListRequests(std::string_view subscription,
                                 const Visitor<v1::Request>& visit) const {
  v1::ListRequestsRequest request;
  request.set_subscription(std::string(subscription));
  return ListRequests(std::move(request), visit);
}

absl::Status Admin::ListRequests(v1::ListRequestsRequest request,
                                 const Visitor<v1::Request>& visit) const {
  return ForEachPage(*pool_, &AdminStub::ListRequests, request,
                     [&](const v1::ListRequestsResponse& page) {
                       return std::ranges::all_of(page.requests(), visit);
                     });
}

absl::Status Admin::ListLuws(std::string_view source, Position after,
                             const Visitor<v1::LuwStatus>& visit) const {
  v1::ListLuwsRequest request;
  request.set_source(std::string(source));
  request.set_after(Number(after));
  return ListLuws(std::move(request), visit);
}

absl::Status Admin::ListLuws(v1::ListLuwsRequest request,
                             const Visitor<v1::LuwStatus>& visit) const {
  return ForEachPage(*pool_, &AdminStub::ListLuws, request,
                     [&](const v1::ListLuwsResponse& page) {
                       return std::ranges::all_of(page.luws(), visit);
                     });
}

absl::Status Admin::ListRecords(
    v1::ListRecordsRequest request,
    const Visitor<v1::ListRecordsResponse>& visit) const {
  request.set_accepts_large_pages(true);
  return ForEachPage(*pool_, &AdminStub::ListRecords, request, visit);
}

}  // namespace deltaq
