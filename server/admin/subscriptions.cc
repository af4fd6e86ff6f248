// Creates, alters and deletes subscriptions.

#include <algorithm>
#include <set>

#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/rules/view.h"
#include "model/types/type_ranges.h"
#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/commit/view_changes.h"
#include "server/delivery/request_plan.h"
#include "server/delivery/transitions.h"

namespace deltaq::server {
namespace {

// A misspelled name would leave the field that was meant in clear. Only a
// dropped field that the subscription hashes already may be missing.
absl::Status CheckHashedFieldsExist(const SubscribedSource& wanted,
                                    const Schema& schema,
                                    const Subscriber* present) {
  const auto is_hashed_already = [&](const std::string& field) {
    return present != nullptr &&
           std::ranges::any_of(present->subscription->sources,
                               [&](const SubscribedSource& each) {
                                 return each.source == wanted.source &&
                                        IsHashed(each, field);
                               });
  };
  std::set<size_t> seen;
  for (const std::string& field : wanted.hashed_fields) {
    const std::optional<size_t> index = schema.Find(field);
    if (index ? !seen.insert(*index).second : !is_hashed_already(field)) {
      return Error(Reason::kImpossibleSubscription,
                   index ? fmt::format("{}: field {} is hashed twice",
                                       wanted.source, field)
                         : fmt::format("{}: there is no field {} to hash",
                                       wanted.source, Quoted(field)));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSubscription(const Subscription& subscription,
                               const Transaction& transaction) {
  const Limits& limits = transaction.limits();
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
    DQ_TRY(CheckHashedFieldsExist(
        subscribed, *definition.schema(),
        transaction.subscribers.Find(subscription.name)));
    DQ_TRY(CheckSubscribed(subscribed, *definition.schema(),
                           *definition.process, definition.source.keep_state));
  }
  return absl::OkStatus();
}

// Whether an alteration without data concerns this DataSource. It must not
// cancel what is due for another reason, such as the reload after a refill.
bool GoesWithoutData(const Subscriber& subscriber,
                     const SubscribedSource& wanted, const Source& source) {
  const stored::Pointer& pointer = subscriber.pointer;
  const auto confirmed = subscriber.views.find(wanted.source);
  const auto earlier = pointer.instructions().find(wanted.source);
  const bool is_retry =
      earlier != pointer.instructions().end() &&
      earlier->second.without_data_version() == source.definition->version();
  if (is_retry || confirmed == subscriber.views.end() ||
      !CheckCanFollowChange(subscriber, wanted, source).ok()) {
    return true;
  }
  return confirmed->second->source_id() == Number(source.definition->id) &&
         FromStored(confirmed->second->subscribed()) != wanted;
}

absl::Status CheckKeepsHashes(const Subscriber& subscriber,
                              const SubscribedSource& wanted,
                              const Source& source) {
  if (!ChangesHashes(subscriber, wanted, source)) {
    return absl::OkStatus();
  }
  return Error(Reason::kImpossibleSubscription,
               fmt::format("{}: the hashes change, so the target's rows would "
                           "match no later record; alter the subscription with "
                           "its data, or reset it first",
                           wanted.source));
}

// Has the next change request move no rows, or takes such an instruction back.
absl::Status SetWithoutData(const Subscription& subscription, bool without_data,
                            Transaction& transaction) {
  return ChangePointer(
      transaction, subscription.name,
      [&](Transitions& transitions) -> absl::Status {
        const stored::Pointer& pointer = transitions.pointer();
        for (const SubscribedSource& wanted : subscription.sources) {
          const Source& source = *transaction.sources.Find(wanted.source);
          const auto earlier = pointer.instructions().find(wanted.source);
          if (without_data &&
              GoesWithoutData(transitions.subscriber(), wanted, source)) {
            DQ_TRY(CheckKeepsHashes(transitions.subscriber(), wanted, source));
            transitions.Instruct(wanted.source)
                .set_without_data_version(source.definition->version());
          } else if (earlier != pointer.instructions().end() &&
                     earlier->second.without_data_version() != 0) {
            transitions.Instruct(wanted.source).set_without_data_version(0);
          }
        }
        return absl::OkStatus();
      });
}

void NoteTemporaryUse(const std::string& name, Transaction& transaction) {
  transaction.subscribers.Edit(name).pointer.set_temporary_since(
      absl::ToUnixMicros(transaction.now()));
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
      if (*present->subscription != subscription ||
          (present->pointer.temporary_since() != 0) != request.temporary()) {
        return Error(
            Reason::kSubscriptionExists,
            fmt::format("subscription {} exists with other DataSources, "
                        "fields, selections or images; alter it, "
                        "delete it first, or choose another name",
                        name));
      }
      if (request.temporary()) {
        NoteTemporaryUse(name, transaction);
      }
      return absl::OkStatus();
    }
    const Limits& limits = transaction.limits();
    if (transaction.committed().subscribers.size() >=
        limits.max_subscriptions) {
      return Error(
          Reason::kLimitExceeded,
          fmt::format("a source system may have at most {} subscriptions",
                      limits.max_subscriptions));
    }
    DQ_TRY(CheckSubscription(subscription, transaction));
    const uint32_t id = transaction.system().last_id() + 1;
    transaction.EditSystem().set_last_id(id);
    Subscriber& subscriber = transaction.subscribers.Edit(name);
    subscriber.subscription =
        std::make_shared<const Subscription>(subscription);
    subscriber.pointer.set_id(id);
    if (request.temporary()) {
      NoteTemporaryUse(name, transaction);
    } else {
      RestartRetention(subscriber, Position{0}, transaction);
    }
    response.set_created(true);
    return absl::OkStatus();
  }));
  return response;
}

absl::StatusOr<v1::AlterSubscriptionResponse> AlterSubscription(
    System& system, const v1::AlterSubscriptionRequest& request) {
  DQ_ASSIGN(const Subscription subscription, FromWire(request.subscription()));
  const std::string& name = subscription.name;
  v1::AlterSubscriptionResponse response;
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Subscriber* present, transaction.FindSubscriber(name));
    response.set_altered(*present->subscription != subscription);
    if (response.altered()) {
      DQ_TRY(CheckSubscription(subscription, transaction));
      transaction.subscribers.Edit(name).subscription =
          std::make_shared<const Subscription>(subscription);
    }
    DQ_TRY(SetWithoutData(subscription, request.without_data(), transaction));
    const Subscriber& altered = *transaction.subscribers.Find(name);
    for (const SubscribedSource& wanted : subscription.sources) {
      DQ_TRY(CheckCanFollowChange(altered, wanted,
                                  *transaction.sources.Find(wanted.source)));
    }
    return absl::OkStatus();
  }));
  DQ_ASSIGN(const auto subscriber, system.FindSubscriber(name));
  for (std::string& changed : ChangedSources(subscriber)) {
    response.add_changed_sources(std::move(changed));
  }
  return response;
}

absl::StatusOr<v1::DeleteSubscriptionResponse> DeleteSubscription(
    System& system, const v1::DeleteSubscriptionRequest& request) {
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) {
    return RemoveSubscriber(request.subscription(), transaction);
  }));
  return v1::DeleteSubscriptionResponse();
}

}  // namespace deltaq::server
