// Creates, alters and deletes DataSources.

#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/rules/view.h"
#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/commit/holders.h"
#include "server/log/entries.h"

namespace deltaq::server {
namespace {

void PutDefinition(Definition definition, Transaction& transaction) {
  const std::string name = definition.name();
  if (definition.schemas.empty() ||
      definition.schema()->fields() != definition.source.fields) {
    definition.schemas.push_back(
        std::make_shared<const Schema>(definition.source.fields));
  }
  transaction.sources.Edit(name).definition =
      std::make_shared<const Definition>(std::move(definition));
}

absl::Status CreateSource(const DataSource& source, Transaction& transaction) {
  const size_t most = transaction.limits().max_sources;
  if (transaction.committed().sources.size() >= most) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("a source system may have at most {} DataSources", most));
  }
  stored::System& system = transaction.EditSystem();
  system.set_last_id(system.last_id() + 1);
  PutDefinition(
      {SourceId{system.last_id()}, source, FindProcess(source.process)},
      transaction);
  stored::Queue& queue = transaction.sources.Edit(source.name).queue;
  queue.set_unfilled(source.awaits_setup);
  queue.set_checksum(0);
  return absl::OkStatus();
}

absl::Status CheckSubscribersSurvive(const DataSource& source,
                                     const Catalog& catalog) {
  const auto schema = std::make_shared<const Schema>(source.fields);
  const Process& process = *FindProcess(source.process);
  for (const auto& [name, subscriber] : catalog.subscribers) {
    for (SubscribedSource subscribed : subscriber.subscription->sources) {
      if (subscribed.source != source.name) {
        continue;
      }
      absl::Status status = View::Make(subscribed, schema, process).status();
      // A listed field may be hidden; it is then left out.
      subscribed.fields.clear();
      status.Update(
          CheckSubscribed(subscribed, *schema, process, source.keep_state));
      if (!status.ok()) {
        return Error(
            Reason::kIncompatibleChange,
            fmt::format("subscription {} would not survive the change ({}); "
                        "remove it first, or leave that field as it is",
                        name, MessageOf(status)));
      }
    }
  }
  return absl::OkStatus();
}

// A target has missed what happened to a field while it was hidden. Later
// before images would take values out of it that it never got.
absl::Status CheckShownFields(const Source& present, const DataSource& source,
                              const Catalog& catalog) {
  if (present.queue.head() == 0 && present.queue.rows() == 0) {
    return absl::OkStatus();
  }
  const Schema& schema = *present.definition->schema();
  for (const Field& field : source.fields) {
    const std::optional<size_t> before = schema.Find(field.name);
    if (field.hidden || !before || !schema[*before].hidden) {
      continue;
    }
    for (const auto& [name, subscriber] : catalog.subscribers) {
      const auto receives_field = [&](const SubscribedSource& subscribed) {
        return subscribed.source == source.name &&
               (subscribed.fields.empty() ||
                std::ranges::count(subscribed.fields, field.name) != 0);
      };
      if ((subscriber.pointer.init() != 0 || subscriber.pointer.has_open()) &&
          std::ranges::any_of(subscriber.subscription->sources,
                              receives_field)) {
        return Error(
            Reason::kIncompatibleChange,
            fmt::format("field {} cannot be shown: the target of subscription "
                        "{} has missed its values while it was hidden. Reset "
                        "that subscription, make the change, and load a new "
                        "init",
                        field.name, name));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status AlterSource(const Source& found, const DataSource& source,
                         Transaction& transaction) {
  const Definition& present = *found.definition;
  DQ_TRY(CheckChange(present.source, source));
  DQ_TRY(CheckShownFields(found, source, transaction.committed()));
  DQ_TRY(CheckSubscribersSurvive(source, transaction.committed()));
  PutDefinition({present.id, source, present.process, present.schemas},
                transaction);
  stored::Queue& queue = transaction.sources.Edit(source.name).queue;
  if (source.keep_state && !present.source.keep_state) {
    queue.set_unfilled(true);
  }
  if (source.update_mode == UpdateMode::kDirect) {
    CollectWaitingLuws(queue);
  }
  return absl::OkStatus();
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
      DQ_TRY(system.CheckUnlocked(source.name));
      DQ_TRY(AlterSource(*present, source, transaction));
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
    const Holders holders = FindHolders(transaction.committed())[name];
    if (!holders.subscriptions.empty()) {
      return Error(
          Reason::kSourceInUse,
          fmt::format("{} has subscriptions; unsubscribe them first: {}", name,
                      absl::StrJoin(holders.subscriptions, ", ")));
    }
    const Definition& definition = *source->definition;
    stored::Queue queue = source->queue;
    storage::WriteBatch writes;
    DQ_TRY(
        PurgeEntries(system.store(), definition, keys::kNoEnd, queue, writes));
    writes.DeleteRange(keys::Under(keys::RowPrefix(definition.id)));
    writes.DeleteRange(keys::Under(keys::LedgerPrefix(definition.id)));
    writes.Delete(keys::PartialSnapshots(definition.id));
    transaction.Write(std::move(writes));
    for (const auto& [job, extractor] : transaction.committed().extractors) {
      if (extractor.source() == name) {
        transaction.extractors.Erase(job);
      }
    }
    transaction.confirmations.Erase(name);
    transaction.sources.Erase(name);
    return absl::OkStatus();
  }));
  return v1::DeleteSourceResponse();
}

}  // namespace deltaq::server
