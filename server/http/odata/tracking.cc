#include "server/http/odata/tracking.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "model/wire/wire.h"
#include "server/http/request_reader.h"

namespace deltaq::server::odata {
namespace {

// Makes a call that names nothing but the subscription.
template <typename Request, typename Response>
absl::StatusOr<Response> AskAbout(const DataService& service,
                                  std::string_view method,
                                  const std::string& subscription) {
  return service.call.client.Ask<Response>(
      method, service.NewRequest<Request>(subscription));
}

absl::Status Unsubscribe(const DataService& service, const std::string& name) {
  return AskAbout<v1::DeleteSubscriptionRequest,
                  v1::DeleteSubscriptionResponse>(service, "DeleteSubscription",
                                                  name)
      .status();
}

// Visits the latest requests, newest first, until `visit` returns false.
absl::Status VisitRequests(const DataService& service,
                           absl::FunctionRef<bool(const v1::Request&)> visit) {
  auto list = service.NewRequest<v1::ListRequestsRequest>(service.subscription);
  do {
    DQ_ASSIGN(const auto page,
              service.call.client.Ask<v1::ListRequestsResponse>("ListRequests",
                                                                list));
    if (!std::ranges::all_of(page.requests(), visit)) {
      break;
    }
    list.set_page_token(page.next_page_token());
  } while (!list.page_token().empty());
  return absl::OkStatus();
}

absl::StatusOr<v1::Checkpoint> EndOfServed(const DataService& service,
                                           uint64_t id) {
  std::optional<v1::Checkpoint> end;
  DQ_TRY(VisitRequests(service, [&](const v1::Request& request) {
    if (request.id() == id && request.delivered()) {
      end = request.end();
    }
    return request.id() > id;
  }));
  if (!end) {
    return Error(Reason::kUnknownRequest,
                 "it is none of this user's latest ones");
  }
  return *end;
}

absl::StatusOr<v1::DescribeSubscriptionResponse> Describe(
    const DataService& service, const std::optional<v1::Checkpoint>& held) {
  auto describe =
      service.NewRequest<v1::DescribeSubscriptionRequest>(service.subscription);
  if (held) {
    *describe.mutable_checkpoint() = *held;
  }
  return service.call.client.Ask<v1::DescribeSubscriptionResponse>(
      "DescribeSubscription", describe);
}

// An older token has rewound the pointer, perhaps in a request that the network
// delayed. The client holds more than that, so the records between are passed
// over, which leaves it a request to confirm.
absl::Status PassOverIfAhead(const DataService& service,
                             const v1::Checkpoint& held) {
  DQ_ASSIGN(const auto described, Describe(service, held));
  if (described.standing() != v1::STANDING_AHEAD) {
    return absl::OkStatus();
  }
  ServiceClient& client = service.call.client;
  if (described.status().has_open_request()) {
    auto cancel = service.NewRequest<v1::RewindRequest>(service.subscription);
    *cancel.mutable_checkpoint() = described.status().open_request().start();
    DQ_TRY(client.Ask<v1::RewindResponse>("Rewind", cancel).status());
  }
  auto open = service.NewRequest<v1::OpenRequest>(service.subscription);
  open.set_mode(v1::REQUEST_MODE_DELTA);
  open.set_through(held.position());
  DQ_ASSIGN(const auto opened, client.Ask<v1::OpenResponse>("Open", open));
  auto read = service.NewRequest<v1::ReadRequest>(service.subscription);
  read.set_request(opened.request().id());
  DQ_ASSIGN(auto reader, RequestReader::Open(client, read));
  for (bool more = true; more;) {
    DQ_ASSIGN(more, reader.Next());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Subscribe(const DataService& service,
                       const Subscription& subscription, bool temporary) {
  v1::CreateSubscriptionRequest request;
  request.set_system(service.system);
  *request.mutable_subscription() = ToWire(subscription);
  request.set_temporary(temporary);
  const auto create = [&] {
    return service.call.client
        .Ask<v1::CreateSubscriptionResponse>("CreateSubscription", request)
        .status();
  };
  absl::Status created = create();
  if (ReasonOf(created) != Reason::kSubscriptionExists) {
    return created;
  }
  DQ_TRY(Unsubscribe(service, subscription.name));
  return create();
}

absl::StatusOr<uint64_t> OpenInit(const DataService& service,
                                  const SubscribedSource& subscribed) {
  DQ_TRY(Subscribe(service, {service.subscription, {subscribed}},
                   /*temporary=*/false));
  const auto reset = AskAbout<v1::ResetRequest, v1::ResetResponse>(
      service, "Reset", service.subscription);
  DQ_TRY(reset.status());
  auto open = service.NewRequest<v1::OpenRequest>(service.subscription);
  open.set_mode(v1::REQUEST_MODE_INIT);
  DQ_ASSIGN(const auto opened,
            service.call.client.Ask<v1::OpenResponse>("Open", open));
  return opened.request().id();
}

absl::StatusOr<SubscribedSource> FindFrozen(const DataService& service) {
  DQ_ASSIGN(const auto described, Describe(service, std::nullopt));
  DQ_ASSIGN(const Subscription subscription,
            FromWire(described.status().subscription()));
  return subscription.sources.front();
}

absl::StatusOr<std::optional<uint64_t>> OpenDeltaAfter(
    const DataService& service, uint64_t request) {
  ServiceClient& client = service.call.client;
  DQ_ASSIGN(const v1::Checkpoint held, EndOfServed(service, request));
  DQ_TRY(PassOverIfAhead(service, held));
  auto settle = service.NewRequest<v1::SettleRequest>(service.subscription);
  *settle.mutable_checkpoint() = held;
  DQ_ASSIGN(const auto settled,
            client.Ask<v1::SettleResponse>("Settle", settle));
  if (!settled.status().initialized()) {
    return Error(Reason::kNeedsInit, "the subscription was started over since");
  }
  auto open = service.NewRequest<v1::OpenRequest>(service.subscription);
  open.set_mode(settled.status().has_open_request() ? v1::REQUEST_MODE_REPEAT
                                                    : v1::REQUEST_MODE_DELTA);
  *open.mutable_checkpoint() = held;
  DQ_ASSIGN(const auto opened, client.Ask<v1::OpenResponse>("Open", open));
  if (!opened.has_request()) {
    return std::nullopt;
  }
  if (opened.request().start().SerializeAsString() !=
      held.SerializeAsString()) {
    return Error(Reason::kUnavailable,
                 "another request of this user has come in between; try again");
  }
  return opened.request().id();
}

absl::StatusOr<std::vector<v1::Request>> ListServedRequests(
    const DataService& service) {
  const auto described = Describe(service, std::nullopt);
  std::vector<v1::Request> served;
  if (ReasonOf(described.status()) == Reason::kUnknownSubscription) {
    return served;
  }
  DQ_TRY(described.status());
  if (!described->status().initialized() &&
      !described->status().has_open_request()) {
    return served;
  }
  DQ_TRY(VisitRequests(service, [&](const v1::Request& request) {
    if (request.delivered() && request.mode() != v1::REQUEST_MODE_FULL &&
        request.state() != v1::REQUEST_STATE_CANCELLED) {
      served.push_back(request);
    }
    return request.mode() == v1::REQUEST_MODE_FULL ||
           request.end().init() != request.id();
  }));
  std::ranges::reverse(served);
  return served;
}

absl::StatusOr<bool> Terminate(const DataService& service) {
  const absl::Status deleted = Unsubscribe(service, service.subscription);
  if (ReasonOf(deleted) == Reason::kUnknownSubscription) {
    return false;
  }
  DQ_TRY(deleted);
  return true;
}

}  // namespace deltaq::server::odata
