// Creates, alters and deletes DataSources.

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/rules/view.h"
#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/commit/holders.h"
#include "server/delivery/request_plan.h"
#include "server/delivery/transitions.h"
#include "server/format/discards.h"
#include "server/log/entries.h"
#include "server/state/partial_snapshots.h"

namespace deltaq::server {
namespace {

SourceId NewSourceId(Transaction& transaction) {
  stored::System& system = transaction.EditSystem();
  system.set_last_id(system.last_id() + 1);
  return SourceId{system.last_id()};
}

// Gives the DataSource an empty queue and an empty state.
Source& PutEmptySource(Definition definition, Transaction& transaction) {
  definition.id = NewSourceId(transaction);
  definition.created_after = transaction.head();
  Source& source = transaction.sources.Edit(definition.name());
  source = {std::make_shared<const Definition>(std::move(definition))};
  source.queue.set_checksum(0);
  source.queue.set_highest_key("");
  return source;
}

// Lets a whole snapshot fill the state of an empty DataSource.
void AwaitRefill(Source& source) {
  // An additive process has no setup. Its history is pushed as any records.
  const bool awaits_content =
      source.definition->source.keep_state &&
      source.definition->process->images != Process::Images::kAdditive;
  source.queue.set_unfilled(awaits_content);
  source.queue.set_refilling(awaits_content);
}

// Holds the DataSource's subscriptions until its next whole snapshot.
absl::Status AwaitSnapshot(System& system, const std::string& name, bool is_new,
                           Transaction& transaction) {
  // A snapshot that is being merged would end the wait with its old rows.
  DQ_TRY(system.CheckUnlocked(name));
  Source& source = transaction.sources.Edit(name);
  if (is_new) {
    AwaitRefill(source);
  }
  stored::Queue& queue = source.queue;
  if (queue.unfilled() && !queue.refilling()) {
    return Error(
        Reason::kAwaitsSetup,
        fmt::format("{} needs a setup to fill its state, so a snapshot has "
                    "nothing to be compared with; apply it without awaiting a "
                    "snapshot, and push the setup first",
                    name));
  }
  if (!queue.rereading()) {
    queue.set_rereading(true);
    // A snapshot with an older base would leave the latest rows as they are.
    queue.set_oldest_base(std::max(queue.oldest_base(), queue.head()));
  }
  return absl::OkStatus();
}

absl::Status DeleteContent(System& system, const Source& source,
                           Transaction& transaction) {
  const Definition& definition = *source.definition;
  stored::Queue queue = source.queue;
  storage::WriteBatch writes;
  DQ_TRY(PurgeEntries(system.store(), definition, keys::kNoEnd, queue, writes));
  Discard(keys::Under(keys::LedgerPrefix(definition.id)), writes);
  Discard(keys::Under(keys::MemoPrefix(definition.id)), writes);
  writes.Delete(keys::PartialSnapshots(definition.id));
  transaction.Write(std::move(writes));
  transaction.DropState(definition.id);
  transaction.confirmations.Erase(definition.name());
  return absl::OkStatus();
}

absl::Status CreateSource(const DataSource& source, Transaction& transaction) {
  const size_t most = transaction.limits().max_sources;
  if (transaction.committed().sources.size() >= most) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("a source system may have at most {} DataSources", most));
  }
  Definition definition{.source = source,
                        .process = FindProcess(source.process)};
  definition.AddSchema(source.fields, FieldMatches(source.fields.size()));
  PutEmptySource(std::move(definition), transaction)
      .queue.set_unfilled(source.awaits_setup);
  return absl::OkStatus();
}

// One change of an existing DataSource, in a commit of its own.
class SourceChange {
 public:
  SourceChange(System& system, Transaction& transaction, const Source& present,
               const DataSource& wanted, FieldMatches matches)
      : system_(system),
        transaction_(transaction),
        present_(present),
        old_schema_(*present.definition->schema()),
        wanted_(wanted),
        matches_(std::move(matches)),
        definition_(*present.definition) {
    definition_.source = wanted;
    definition_.process = FindProcess(wanted.process);
  }

  // The stored records and rows stay as they are, and are converted when read.
  absl::Status KeepContent() {
    if (old_schema_.fields() != wanted_.fields || !KeepsNamesAndTypes()) {
      definition_.AddSchema(wanted_.fields, matches_);
    }
    Source& source = transaction_.sources.Edit(wanted_.name);
    source.definition = std::make_shared<const Definition>(definition_);
    if (wanted_.keep_state && !present_.definition->source.keep_state) {
      source.queue.set_unfilled(true);
    }
    if (wanted_.update_mode == UpdateMode::kDirect) {
      CollectWaitingLuws(source.queue);
    }
    if (!KeepsNamesAndTypes()) {
      // Their selections speak of the old fields.
      DQ_ASSIGN(const PartialSnapshots snapshots,
                PartialSnapshots::Read(system_.store(), *present_.definition));
      storage::WriteBatch writes;
      snapshots.Forget(source.queue, writes);
      transaction_.Write(std::move(writes));
    }
    return FollowInSubscriptions(source);
  }

  absl::Status EmptyForRefill() {
    if (!present_.copies.empty()) {
      return Error(
          Reason::kUnavailable,
          fmt::format(
              "a request or a snapshot is reading the state of {}; try again",
              wanted_.name));
    }
    DQ_TRY(DeleteContent(system_, present_, transaction_));
    definition_.replaced_schemas = definition_.version();
    definition_.AddSchema(wanted_.fields, matches_);
    Source& source = PutEmptySource(definition_, transaction_);
    AwaitRefill(source);
    // An older snapshot would lack the pushes that have just been discarded.
    source.queue.set_oldest_base(Number(transaction_.head()));
    for (const auto& [job, extractor] : transaction_.committed().extractors) {
      if (extractor.source() == wanted_.name) {
        stored::Extractor& restarted = transaction_.extractors.Edit(job);
        restarted.set_revision(restarted.revision() + 1);
        restarted.clear_pointer();
        restarted.clear_memos();
      }
    }
    return FollowInSubscriptions(source);
  }

 private:
  bool KeepsNamesAndTypes() const {
    size_t kept = 0;
    for (size_t i = 0; i < matches_.size(); ++i) {
      if (const std::optional<size_t> old = matches_[i]) {
        const Field& before = old_schema_[*old];
        const Field& after = wanted_.fields[i];
        const bool same =
            before.name == after.name &&
            ChangeOfType(before.type, after.type) <= TypeChange::kWider;
        kept += same ? 1 : 0;
      }
    }
    return kept == old_schema_.size();
  }

  // Returns the new name of an old field, or nullopt if it is dropped.
  std::optional<std::string> NewName(const std::string& name) const {
    const std::optional<size_t> old = old_schema_.Find(name);
    const auto match = std::ranges::find(matches_, old);
    if (!old || match == matches_.end()) {
      return std::nullopt;
    }
    const std::string& now = wanted_.fields[match - matches_.begin()].name;
    return absl::EqualsIgnoreCase(name, now) ? name : now;
  }

  absl::Status FollowRenamesAndDrops(SubscribedSource& subscribed) const {
    std::vector<std::string> fields;
    for (const std::string& field : subscribed.fields) {
      if (std::optional<std::string> name = NewName(field)) {
        fields.push_back(*std::move(name));
      }
    }
    if (fields.empty() && !subscribed.fields.empty()) {
      return Error(Reason::kImpossibleSubscription,
                   "all fields that it lists are dropped");
    }
    subscribed.fields = std::move(fields);
    for (std::string& field : subscribed.hashed_fields) {
      // A dropped one stays, in case that it comes back.
      field = NewName(field).value_or(field);
    }
    for (Range& range : subscribed.selections) {
      std::optional<std::string> name = NewName(range.field);
      if (!name) {
        return Error(Reason::kImpossibleSubscription,
                     "it selects on the dropped field " + range.field);
      }
      range.field = *std::move(name);
    }
    return absl::OkStatus();
  }

  absl::Status CheckSurvives(const Subscriber& subscriber,
                             const SubscribedSource& subscribed,
                             const Source& source) const {
    // A listed field may be hidden. It is then left out.
    SubscribedSource without_list = subscribed;
    without_list.fields.clear();
    DQ_TRY(CheckSubscribed(without_list, *definition_.schema(),
                           *definition_.process, wanted_.keep_state));
    return CheckCanFollowChange(subscriber, subscribed, source);
  }

  absl::Status FollowInSubscriptions(const Source& source) {
    for (const auto& [name, subscriber] :
         transaction_.committed().subscribers) {
      Subscription subscription = *subscriber.subscription;
      const auto subscribed = std::ranges::find(
          subscription.sources, wanted_.name, &SubscribedSource::source);
      if (subscribed == subscription.sources.end()) {
        continue;
      }
      absl::Status status = FollowRenamesAndDrops(*subscribed);
      if (status.ok()) {
        status = CheckSurvives(subscriber, *subscribed, source);
      }
      if (!status.ok()) {
        return Error(
            Reason::kIncompatibleChange,
            fmt::format("subscription {} would not survive the change ({}); "
                        "alter, reset or remove it first, or leave that field "
                        "as it is",
                        name, MessageOf(status)));
      }
      if (subscription != *subscriber.subscription) {
        transaction_.subscribers.Edit(name).subscription =
            std::make_shared<const Subscription>(std::move(subscription));
      }
    }
    return absl::OkStatus();
  }

  System& system_;
  Transaction& transaction_;
  // As it is committed.
  const Source& present_;
  const Schema& old_schema_;
  const DataSource& wanted_;
  const FieldMatches matches_;
  Definition definition_;
};

// Returns whether the DataSource had to be emptied.
absl::StatusOr<bool> AlterSource(System& system, Transaction& transaction,
                                 const DataSource& wanted,
                                 const v1::ApplySourceRequest& request) {
  DQ_TRY(system.CheckUnlocked(wanted.name));
  const Source& present = transaction.committed().sources.at(wanted.name);
  const DataSource& before = present.definition->source;
  const std::vector<std::string> dropped(request.drop_fields().begin(),
                                         request.drop_fields().end());
  DQ_ASSIGN(FieldMatches matches, MatchFields(before, wanted, dropped));
  SourceChange change(system, transaction, present, wanted, std::move(matches));
  const absl::Status survives = CheckChange(before, wanted, dropped);
  if (survives.ok()) {
    DQ_TRY(change.KeepContent());
    return false;
  }
  DQ_TRY(request.allow_refill() ? change.EmptyForRefill() : survives);
  return true;
}

}  // namespace

absl::StatusOr<v1::ApplySourceResponse> ApplySource(
    System& system, const v1::ApplySourceRequest& request) {
  using Response = v1::ApplySourceResponse;
  const size_t most = system.limits().max_fields;
  if (std::cmp_greater(request.source().fields_size(), most)) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a DataSource may have at most {} fields, not {}",
                             most, request.source().fields_size()));
  }
  DQ_ASSIGN(DataSource source, FromWire(request.source()));
  DQ_ASSIGN(source, CheckDefinition(std::move(source)));
  source.retention = absl::Trunc(source.retention, absl::Microseconds(1));
  source.collect_every =
      absl::Trunc(source.collect_every, absl::Microseconds(1));
  if (request.await_snapshot() && !source.keep_state) {
    return Error(Reason::kNeedsState,
                 fmt::format("awaiting a snapshot needs state, and {} keeps "
                             "none; give it keep_state = true",
                             source.name));
  }
  Response response;
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    const Source* present = transaction.sources.Find(source.name);
    if (present == nullptr) {
      response.set_outcome(Response::OUTCOME_CREATED);
      DQ_TRY(CreateSource(source, transaction));
    } else if (present->definition->source == source) {
      response.set_outcome(Response::OUTCOME_UNCHANGED);
    } else {
      response.set_outcome(Response::OUTCOME_ALTERED);
      DQ_ASSIGN(const bool emptied,
                AlterSource(system, transaction, source, request));
      response.set_emptied(emptied);
    }
    if (request.await_snapshot()) {
      DQ_TRY(
          AwaitSnapshot(system, source.name, present == nullptr, transaction));
    }
    response.set_unfilled(
        transaction.sources.Find(source.name)->queue.unfilled());
    return absl::OkStatus();
  }));
  return response;
}

absl::StatusOr<v1::DeleteSourceResponse> DeleteSource(
    System& system, const v1::DeleteSourceRequest& request) {
  const std::string& name = request.source();
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Source* source, transaction.FindSource(name));
    DQ_TRY(system.CheckUnlocked(name));
    Holders holders = FindHolders(transaction.committed())[name];
    for (const std::string& subscription :
         std::exchange(holders.subscriptions, {})) {
      if (transaction.subscribers.Find(subscription)
              ->pointer.temporary_since() != 0) {
        DQ_TRY(RemoveSubscriber(subscription, transaction));
      } else {
        holders.subscriptions.push_back(subscription);
      }
    }
    if (!holders.subscriptions.empty()) {
      return Error(
          Reason::kSourceInUse,
          fmt::format(
              "{} has subscriptions; delete them first: {}. A subscription "
              "that was altered uses it until its change request is confirmed",
              name, absl::StrJoin(holders.subscriptions, ", ")));
    }
    DQ_TRY(DeleteContent(system, *source, transaction));
    for (const auto& [job, extractor] : transaction.committed().extractors) {
      if (extractor.source() == name) {
        transaction.extractors.Erase(job);
      }
    }
    for (const auto& [key, job] : transaction.committed().jobs) {
      if (job.source() == name) {
        transaction.jobs.Erase(key);
      }
    }
    transaction.sources.Erase(name);
    return absl::OkStatus();
  }));
  return v1::DeleteSourceResponse();
}

}  // namespace deltaq::server
