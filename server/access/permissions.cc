#include "server/access/permissions.h"

#include <algorithm>
#include <functional>

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::server {
namespace {

using enum Role;

// What one request needs of its caller. It keeps the first refusal.
class Needs {
 public:
  Needs(const Caller& caller, std::initializer_list<Role> roles)
      : caller_(caller), status_(RequireRole(caller, roles)) {}

  // NOLINTNEXTLINE(google-explicit-constructor): ends a chain of checks.
  operator absl::Status() const { return status_; }

  Needs& InSystem(std::string_view name) {
    return Name(caller_.systems, "source system", SystemName(name));
  }
  Needs& Source(std::string_view name) {
    return Name(caller_.sources, "DataSource", name);
  }
  Needs& Subscription(std::string_view name) {
    return Name(caller_.subscriptions, "subscription", name);
  }
  Needs& AllSystems() { return All(caller_.systems, "source system"); }
  Needs& AllSources() { return All(caller_.sources, "DataSource"); }
  Needs& AllSubscriptions() {
    return All(caller_.subscriptions, "subscription");
  }

  template <typename Request>
  Needs& SourceOf(const Request& request) {
    return InSystem(request.system()).Source(request.source());
  }
  template <typename Request>
  Needs& SubscriptionOf(const Request& request) {
    return InSystem(request.system()).Subscription(request.subscription());
  }

  Needs& SourcesOf(const v1::Luw& luw) {
    for (const v1::Records& records : luw.records()) {
      Source(records.source());
    }
    return luw.has_extractor() ? Source(luw.extractor().source()) : *this;
  }

 private:
  Needs& Name(const Scope& scope, std::string_view kind,
              std::string_view name) {
    if (status_.ok() && !scope.Covers(name)) {
      Refuse(fmt::format("{} {}", kind, name));
    }
    return *this;
  }
  Needs& All(const Scope& scope, std::string_view kind) {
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
void KeepCovered(const Scope& scope,
                 google::protobuf::RepeatedPtrField<Item>& items,
                 Name name = {}) {
  const auto outside = [&](const Item& item) {
    return !scope.Covers(std::invoke(name, item));
  };
  items.erase(std::remove_if(items.begin(), items.end(), outside), items.end());
}

}  // namespace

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
  return Needs(caller, {kProducer, kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::PushRequest& request) {
  return Needs(caller, {kProducer})
      .InSystem(request.system())
      .SourcesOf(request.luw());
}

absl::Status Authorize(const Caller& caller,
                       const v1::PushBatchRequest& request) {
  Needs needs(caller, {kProducer});
  needs.InSystem(request.system());
  for (const v1::Luw& luw : request.luws()) {
    needs.SourcesOf(luw);
  }
  return needs;
}

absl::Status Authorize(const Caller& caller, const v1::UploadRequest& request) {
  Needs needs(caller, {kProducer});
  if (request.has_header()) {
    const v1::UploadHeader& header = request.header();
    needs.InSystem(header.system());
    for (const std::string& source : header.has_snapshot()
                                         ? header.snapshot().sources()
                                         : header.setup().sources()) {
      needs.Source(source);
    }
  } else if (request.has_records()) {
    needs.Source(request.records().source());
  } else if (request.commit().has_extractor()) {
    needs.Source(request.commit().extractor().source());
  }
  return needs;
}

absl::Status Authorize(const Caller& caller,
                       const v1::GetExtractorRequest& request) {
  return Needs(caller, {kProducer, kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::FailExtractorRequest& request) {
  return Needs(caller, {kProducer}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ServeExtractorRequest& request) {
  Needs needs(caller, {kProducer});
  return request.has_attach() ? needs.SourceOf(request.attach()) : needs;
}

absl::Status Authorize(const Caller& caller,
                       const v1::DescribeSubscriptionRequest& request) {
  return Needs(caller, {kConsumer, kMonitor}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::OpenRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::SettleRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::ReadRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::AcknowledgeRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::FailRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::RewindRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::ResetRequest& request) {
  return Needs(caller, {kConsumer}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ApplySourceRequest& request) {
  return Needs(caller, {kAdmin})
      .InSystem(request.system())
      .Source(request.source().name());
}

absl::Status Authorize(const Caller& caller,
                       const v1::DeleteSourceRequest& request) {
  return Needs(caller, {kAdmin}).SourceOf(request);
}

// A subscription gives access to its DataSources, so its maker needs them all.
absl::Status Authorize(const Caller& caller,
                       const v1::CreateSubscriptionRequest& request) {
  Needs needs(caller, {kAdmin});
  needs.InSystem(request.system()).Subscription(request.subscription().name());
  for (const v1::SubscribedSource& source : request.subscription().sources()) {
    needs.Source(source.source());
  }
  return needs;
}

absl::Status Authorize(const Caller& caller,
                       const v1::DeleteSubscriptionRequest& request) {
  return Needs(caller, {kAdmin}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::CollectRequest& request) {
  return Needs(caller, {kAdmin}).SourceOf(request);
}

// The LUW may span DataSources that the request does not name.
absl::Status Authorize(const Caller& caller,
                       const v1::ReverseRequest& request) {
  return Needs(caller, {kAdmin}).InSystem(request.system()).AllSources();
}

// A forced purge may cut off any subscription.
absl::Status Authorize(const Caller& caller, const v1::PurgeRequest& request) {
  Needs needs(caller, {kAdmin});
  needs.InSystem(request.system());
  if (request.force()) {
    needs.AllSubscriptions();
  }
  return request.source().empty() ? needs.AllSources()
                                  : needs.Source(request.source());
}

absl::Status Authorize(const Caller& caller,
                       const v1::SetExtractorPointerRequest& request) {
  return Needs(caller, {kAdmin}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller, const v1::BackupRequest&) {
  return Needs(caller, {kAdmin}).AllSystems().AllSources().AllSubscriptions();
}

absl::Status Authorize(const Caller& caller, const v1::DescribeServerRequest&) {
  return Needs(caller, {kMonitor});
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListSourcesRequest& request) {
  Needs needs(caller, {kMonitor});
  return request.source().empty() ? needs.InSystem(request.system())
                                  : needs.SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListSubscriptionsRequest& request) {
  Needs needs(caller, {kMonitor});
  return request.subscription().empty() ? needs.InSystem(request.system())
                                        : needs.SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListExtractorsRequest& request) {
  return Needs(caller, {kMonitor}).InSystem(request.system());
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListRequestsRequest& request) {
  return Needs(caller, {kConsumer, kMonitor}).SubscriptionOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListLuwsRequest& request) {
  return Needs(caller, {kMonitor}).SourceOf(request);
}

absl::Status Authorize(const Caller& caller,
                       const v1::ListRecordsRequest& request) {
  return Needs(caller, {kMonitor}).SourceOf(request);
}

void Restrict(const Caller& caller, v1::DescribeServerResponse& response) {
  for (auto& server : *response.mutable_servers()) {
    KeepCovered(caller.systems, *server.mutable_systems());
  }
}

void Restrict(const Caller& caller, v1::ListSourcesResponse& response) {
  KeepCovered(
      caller.sources, *response.mutable_sources(),
      [](const v1::SourceStatus& status) { return status.source().name(); });
  for (v1::SourceStatus& status : *response.mutable_sources()) {
    KeepCovered(caller.subscriptions, *status.mutable_subscriptions());
    if (!caller.subscriptions.Covers(status.held_by())) {
      status.clear_held_by();
    }
  }
}

void Restrict(const Caller& caller, v1::ListSubscriptionsResponse& response) {
  KeepCovered(caller.subscriptions, *response.mutable_subscriptions(),
              [](const v1::SubscriptionStatus& status) {
                return status.subscription().name();
              });
}

void Restrict(const Caller& caller, v1::ListExtractorsResponse& response) {
  KeepCovered(caller.sources, *response.mutable_extractors(),
              &v1::ExtractorStatus::source);
}

void Restrict(const Caller& caller, v1::ListRecordsResponse& response) {
  for (auto& record : *response.mutable_records()) {
    KeepCovered(caller.subscriptions, *record.mutable_confirmed_by());
  }
}

}  // namespace deltaq::server
