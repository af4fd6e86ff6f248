#include "server/access/permissions.h"

#include <algorithm>
#include <functional>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "server/access/odata_subscriptions.h"

namespace deltaq::server {
namespace {

using enum Role;

// Checks a caller against what one request needs: a role, and then each name
// in a chain of calls. It converts to the first refusal, or to OK.
class AccessCheck {
 public:
  AccessCheck(const Caller& caller, std::initializer_list<Role> roles)
      : caller_(caller), status_(RequireRole(caller, roles)) {}

  // NOLINTNEXTLINE(google-explicit-constructor): ends a chain of checks.
  operator absl::Status() const { return status_; }

  AccessCheck& InSystem(std::string_view name) {
    return Name(caller_.systems, "source system", SystemName(name));
  }
  AccessCheck& Source(std::string_view name) {
    return Name(caller_.sources, "DataSource", name);
  }
  AccessCheck& Subscription(std::string_view name) {
    return Name(caller_.subscriptions, "subscription", name);
  }
  AccessCheck& AllSystems() { return All(caller_.systems, "source system"); }
  AccessCheck& AllSources() { return All(caller_.sources, "DataSource"); }
  AccessCheck& AllSubscriptions() {
    return All(caller_.subscriptions, "subscription");
  }

  template <typename Request>
  AccessCheck& SourceOf(const Request& request) {
    return InSystem(request.system()).Source(request.source());
  }
  template <typename Request>
  AccessCheck& SubscriptionOf(const Request& request) {
    return InSystem(request.system()).Subscription(request.subscription());
  }

  AccessCheck& SourcesOf(const v1::Luw& luw) {
    for (const v1::Records& records : luw.records()) {
      Source(records.source());
    }
    return luw.has_extractor() ? Source(luw.extractor().source()) : *this;
  }

 private:
  AccessCheck& Name(const Scope& scope, std::string_view kind,
                    std::string_view name) {
    if (status_.ok() && !scope.Covers(name)) {
      Refuse(fmt::format("{} {}", kind, name));
    }
    return *this;
  }
  AccessCheck& All(const Scope& scope, std::string_view kind) {
    if (status_.ok() && !scope.CoversAll()) {
      Refuse(fmt::format("every {}, as this call needs", kind));
    }
    return *this;
  }
  void Refuse(std::string_view what) {
    status_ = Error(Reason::kForbidden,
                    fmt::format("token {} does not cover {}; ask the operator "
                                "for one that does",
                                caller_.name, what));
  }

  const Caller& caller_;
  absl::Status status_;
};

template <typename Item, typename Name = std::identity>
void KeepInScope(const Scope& scope,
                 google::protobuf::RepeatedPtrField<Item>& items,
                 Name name = {}) {
  const auto outside = [&](const Item& item) {
    return !scope.Covers(std::invoke(name, item));
  };
  items.erase(std::remove_if(items.begin(), items.end(), outside), items.end());
}

// The role odata may do anything with the subscriptions that its token has
// made. The empty name passes for the sake of RequireRoleFor.
bool IsOwn(const Caller& caller, std::string_view subscription) {
  return caller.Has(kOData) &&
         (subscription.empty() || IsODataSubscriptionOf(caller, subscription));
}

AccessCheck CheckMayUse(const Caller& caller, std::initializer_list<Role> roles,
                        std::string_view system,
                        std::string_view subscription) {
  if (IsOwn(caller, subscription)) {
    return AccessCheck(caller, {kOData}).InSystem(system);
  }
  return AccessCheck(caller, roles).InSystem(system).Subscription(subscription);
}

template <typename Request>
absl::Status CheckMayUse(const Caller& caller,
                         std::initializer_list<Role> roles,
                         const Request& request) {
  return CheckMayUse(caller, roles, request.system(), request.subscription());
}

// A subscription gives access to its DataSources, so whoever defines it needs
// them all.
absl::Status CheckMayDefine(const Caller& caller, const std::string& system,
                            const v1::Subscription& subscription) {
  AccessCheck check =
      CheckMayUse(caller, {kAdmin}, system, subscription.name());
  for (const v1::SubscribedSource& source : subscription.sources()) {
    check.Source(source.source());
  }
  return check;
}

absl::Status CheckAdminOfEverything(const Caller& caller) {
  return AccessCheck(caller, {kAdmin})
      .AllSystems()
      .AllSources()
      .AllSubscriptions();
}

}  // namespace

absl::Status CheckMayReceive(const Caller& caller,
                             std::string_view subscription,
                             std::string_view source) {
  if (caller.Has(kConsumer) && caller.subscriptions.Covers(subscription)) {
    return absl::OkStatus();
  }
  return AccessCheck(caller, {kOData}).Source(source);
}

absl::Status RequireRole(const Caller& caller,
                         std::initializer_list<Role> roles) {
  if (std::ranges::any_of(roles, [&](Role role) { return caller.Has(role); })) {
    return absl::OkStatus();
  }
  std::vector<std::string_view> names;
  for (const Role role : roles) {
    names.push_back(kRoleNames[static_cast<size_t>(role)]);
  }
  return Error(Reason::kForbidden,
               fmt::format("this call needs the role {}, which token {} lacks",
                           fmt::join(names, " or "), caller.name));
}

absl::Status Authorize(const Caller& caller,
                       const v1::DescribeSourceRequest& request) {
  return AccessCheck(caller, {kProducer, kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::PushRequest& request) {
  return AccessCheck(caller, {kProducer})
      .InSystem(request.system())
      .SourcesOf(request.luw());
}

absl::Status Authorize(const Caller& caller,
                       const v1::PushBatchRequest& request) {
  AccessCheck check(caller, {kProducer});
  check.InSystem(request.system());
  for (const v1::Luw& luw : request.luws()) {
    check.SourcesOf(luw);
  }
  return check;
}

absl::Status Authorize(const Caller& caller, const v1::UploadRequest& request) {
  AccessCheck check(caller, {kProducer});
  if (request.has_header()) {
    const v1::UploadHeader& header = request.header();
    check.InSystem(header.system());
    for (const std::string& source : header.has_snapshot()
                                         ? header.snapshot().sources()
                                         : header.setup().sources()) {
      check.Source(source);
    }
  } else if (request.has_records()) {
    check.Source(request.records().source());
  } else if (request.has_replacement()) {
    check.Source(request.replacement().source());
  } else if (request.commit().has_extractor()) {
    check.Source(request.commit().extractor().source());
  }
  return check;
}

absl::Status Authorize(const Caller& caller,
                       const v1::GetExtractorRequest& request) {
  return AccessCheck(caller, {kProducer, kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListMemosRequest& request) {
  return AccessCheck(caller, {kProducer, kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::FindKeysRequest& request) {
  return AccessCheck(caller, {kProducer})
      .InSystem(request.system())
      .Source(request.keys().source());
}

absl::Status Authorize(const Caller& caller,
                       const v1::FailExtractorRequest& request) {
  return AccessCheck(caller, {kProducer}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ServeExtractorRequest& request) {
  AccessCheck check(caller, {kProducer});
  return request.has_attach() ? check.SourceOf(request.attach()) : check;
}

absl::Status Authorize(const Caller& caller,
                       const v1::DescribeSubscriptionRequest& request) {
  return CheckMayUse(caller, {kConsumer, kMonitor}, request);
}

absl::Status Authorize(const Caller& caller, const v1::OpenRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller, const v1::SettleRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller, const v1::ReadRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::AcknowledgeRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller, const v1::FailRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller, const v1::RewindRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller, const v1::ResetRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ReportTargetRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller, const v1::ReloadRequest& request) {
  return CheckMayUse(caller, {kConsumer}, request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ApplySourceRequest& request) {
  return AccessCheck(caller, {kAdmin})
      .InSystem(request.system())
      .Source(request.source().name());
}

absl::Status Authorize(const Caller& caller,
                       const v1::DeleteSourceRequest& request) {
  return AccessCheck(caller, {kAdmin}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::CreateSubscriptionRequest& request) {
  return CheckMayDefine(caller, request.system(), request.subscription());
}

absl::Status Authorize(const Caller& caller,
                       const v1::AlterSubscriptionRequest& request) {
  return CheckMayDefine(caller, request.system(), request.subscription());
}

absl::Status Authorize(const Caller& caller,
                       const v1::DeleteSubscriptionRequest& request) {
  return CheckMayUse(caller, {kAdmin}, request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::CollectRequest& request) {
  return AccessCheck(caller, {kAdmin}).SourceOf(request);
}

// The LUW may span DataSources that the request does not name.
absl::Status Authorize(const Caller& caller,
                       const v1::ReverseRequest& request) {
  return AccessCheck(caller, {kAdmin}).InSystem(request.system()).AllSources();
}

// A forced purge may cut off any subscription.
absl::Status Authorize(const Caller& caller, const v1::PurgeRequest& request) {
  AccessCheck check(caller, {kAdmin});
  check.InSystem(request.system());
  if (request.force()) {
    check.AllSubscriptions();
  }
  return request.source().empty() ? check.AllSources()
                                  : check.Source(request.source());
}

absl::Status Authorize(const Caller& caller,
                       const v1::SetExtractorPointerRequest& request) {
  return AccessCheck(caller, {kAdmin}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::BackupRequest&) {
  return CheckAdminOfEverything(caller);
}

absl::Status Authorize(const Caller& caller, const v1::AddDatabaseRequest&) {
  return CheckAdminOfEverything(caller);
}

absl::Status Authorize(const Caller& caller, const v1::MoveSystemRequest&) {
  return CheckAdminOfEverything(caller);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ReportJobRequest& request) {
  const v1::Job& job = request.job();
  if (job.kind() == v1::Job::KIND_UNSPECIFIED) {
    return AccessCheck(caller, {kProducer, kConsumer})
        .InSystem(request.system());
  }
  if (job.kind() == v1::Job::KIND_EXTRACTOR) {
    return AccessCheck(caller, {kProducer})
        .InSystem(request.system())
        .Source(job.source());
  }
  AccessCheck check(caller, {kConsumer});
  check.InSystem(request.system()).Subscription(job.name());
  return job.source().empty() ? check : check.Source(job.source());
}

absl::Status Authorize(const Caller& caller,
                       const v1::RemoveJobRequest& request) {
  const v1::Job& job = request.job();
  AccessCheck check(caller, {kAdmin});
  check.InSystem(request.system());
  return job.kind() == v1::Job::KIND_EXTRACTOR ? check.Source(job.source())
                                               : check.Subscription(job.name());
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListJobsRequest& request) {
  return AccessCheck(caller, {kMonitor}).InSystem(request.system());
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListProblemsRequest& request) {
  AccessCheck check(caller, {kMonitor});
  return request.all_systems() ? check : check.InSystem(request.system());
}

absl::Status Authorize(const Caller& caller, const v1::DescribeServerRequest&) {
  return AccessCheck(caller, {kMonitor});
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListSourcesRequest& request) {
  AccessCheck check(caller, {caller.Has(kOData) ? kOData : kMonitor});
  return request.source().empty() ? check.InSystem(request.system())
                                  : check.SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListSubscriptionsRequest& request) {
  AccessCheck check(caller, {kMonitor});
  return request.subscription().empty() ? check.InSystem(request.system())
                                        : check.SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListExtractorsRequest& request) {
  return AccessCheck(caller, {kMonitor}).InSystem(request.system());
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListRequestsRequest& request) {
  return CheckMayUse(caller, {kConsumer, kMonitor}, request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListLuwsRequest& request) {
  return AccessCheck(caller, {kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListRecordsRequest& request) {
  return AccessCheck(caller, {kMonitor}).SourceOf(request);
}

void RemoveOutOfScope(const Caller& caller,
                      v1::DescribeServerResponse& response) {
  // The cause may name a source system.
  if (!response.not_ready().empty() && !caller.systems.CoversAll()) {
    response.set_not_ready("a token for all source systems can see the cause");
  }
  for (auto& server : *response.mutable_servers()) {
    KeepInScope(caller.systems, *server.mutable_systems());
  }
  for (auto& database : *response.mutable_databases()) {
    KeepInScope(caller.systems, *database.mutable_systems());
  }
}

void RemoveOutOfScope(const Caller& caller, v1::ListSourcesResponse& response) {
  KeepInScope(
      caller.sources, *response.mutable_sources(),
      [](const v1::SourceStatus& status) { return status.source().name(); });
  for (v1::SourceStatus& status : *response.mutable_sources()) {
    const int all = status.subscriptions_size();
    KeepInScope(caller.subscriptions, *status.mutable_subscriptions());
    status.set_subscriptions_out_of_scope(all - status.subscriptions_size());
    KeepInScope(caller.subscriptions, *status.mutable_holders());
    if (!caller.subscriptions.Covers(status.held_by())) {
      status.clear_held_by();
    }
    auto& fields = *status.mutable_source()->mutable_fields();
    if (!caller.Has(kMonitor)) {
      fields.erase(std::remove_if(fields.begin(), fields.end(),
                                  std::mem_fn(&v1::Field::hidden)),
                   fields.end());
    }
  }
}

void RemoveOutOfScope(const Caller& caller,
                      v1::ListSubscriptionsResponse& response) {
  KeepInScope(caller.subscriptions, *response.mutable_subscriptions(),
              [](const v1::SubscriptionStatus& status) {
                return status.subscription().name();
              });
}

void RemoveOutOfScope(const Caller& caller,
                      v1::ListExtractorsResponse& response) {
  KeepInScope(caller.sources, *response.mutable_extractors(),
              &v1::ExtractorStatus::source);
}

void RemoveOutOfScope(const Caller& caller, v1::ListJobsResponse& response) {
  const auto outside = [&](const v1::JobStatus& status) {
    const v1::Job& job = status.job();
    return job.kind() == v1::Job::KIND_EXTRACTOR
               ? !caller.sources.Covers(job.source())
               : !caller.subscriptions.Covers(job.name());
  };
  auto& jobs = *response.mutable_jobs();
  jobs.erase(std::remove_if(jobs.begin(), jobs.end(), outside), jobs.end());
}

void RemoveOutOfScope(const Caller& caller, v1::ListRecordsResponse& response) {
  for (auto& record : *response.mutable_records()) {
    KeepInScope(caller.subscriptions, *record.mutable_confirmed_by());
  }
}

}  // namespace deltaq::server
