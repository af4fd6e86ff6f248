// Creates and deletes subscriptions.

#include <set>

#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/rules/view.h"
#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/delivery/transitions.h"

namespace deltaq::server {
namespace {

absl::Status CheckNewSubscription(const Subscription& subscription,
                                  const Transaction& transaction) {
  const Limits& limits = transaction.limits();
  if (transaction.committed().subscribers.size() >= limits.max_subscriptions) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("a source system may have at most {} subscriptions",
                    limits.max_subscriptions));
  }
  if (subscription.sources.empty()) {
    return Error(Reason::kInvalidArgument,
                 "a subscription needs at least one DataSource");
  }
  std::set<std::string> seen;
  for (const SubscribedSource& subscribed : subscription.sources) {
    DQ_ASSIGN(const Source* source, transaction.FindSource(subscribed.source));
    if (!seen.insert(subscribed.source).second) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("the subscription names {} twice", subscribed.source));
    }
    if (subscribed.selections.size() > limits.max_selections) {
      return Error(
          Reason::kLimitExceeded,
          fmt::format("a subscription may have at most {} selections on {}",
                      limits.max_selections, subscribed.source));
    }
    // An unfilled state counts here. The init checks again, and waits for it.
    const Definition& definition = *source->definition;
    DQ_TRY(CheckSubscribed(subscribed, *definition.schema(),
                           *definition.process, definition.source.keep_state));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::CreateSubscriptionResponse> CreateSubscription(
    System& system, const v1::CreateSubscriptionRequest& request) {
  DQ_ASSIGN(const Subscription subscription, FromWire(request.subscription()));
  const std::string& name = subscription.name;
  DQ_TRY(CheckName("subscription", name));
  v1::CreateSubscriptionResponse response;
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    if (const Subscriber* present = transaction.subscribers.Find(name)) {
      return *present->subscription == subscription
                 ? absl::OkStatus()
                 : Error(Reason::kSubscriptionExists,
                         fmt::format(
                             "subscription {} exists with other DataSources, "
                             "fields, selections or images; unsubscribe it "
                             "first, or choose another name",
                             name));
    }
    DQ_TRY(CheckNewSubscription(subscription, transaction));
    const uint32_t id = transaction.system().last_id() + 1;
    transaction.EditSystem().set_last_id(id);
    Subscriber& subscriber = transaction.subscribers.Edit(name);
    subscriber.subscription =
        std::make_shared<const Subscription>(subscription);
    subscriber.pointer.set_id(id);
    RestartRetention(subscriber, Position{0}, transaction);
    response.set_created(true);
    return absl::OkStatus();
  }));
  return response;
}

absl::StatusOr<v1::DeleteSubscriptionResponse> DeleteSubscription(
    System& system, const v1::DeleteSubscriptionRequest& request) {
  const std::string& name = request.subscription();
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_TRY(ChangePointer(transaction, name, [](Transitions& transitions) {
      transitions.CancelFulls();
      transitions.Reset();
      return absl::OkStatus();
    }));
    const SubscriptionId id{transaction.subscribers.Find(name)->pointer.id()};
    storage::WriteBatch deletion;
    deletion.DeleteRange(keys::Histories(id));
    transaction.Write(std::move(deletion));
    transaction.subscribers.Erase(name);
    return absl::OkStatus();
  }));
  return v1::DeleteSubscriptionResponse();
}

}  // namespace deltaq::server
