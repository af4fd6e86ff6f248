// Creates, alters, collects and deletes DataSources.

#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/wire/wire.h"
#include "server/engine/engine.h"
#include "server/commit/holders.h"
#include "server/delivery/reports.h"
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
  transaction.batch.Put(keys::Named(keys::kDefinitions, name),
                        ToStored(definition).SerializeAsString());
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
  transaction.sources.Edit(source.name).queue.set_unfilled(source.awaits_setup);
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

absl::Status AlterSource(const Definition& present, const DataSource& source,
                         Transaction& transaction) {
  DQ_TRY(CheckChange(present.source, source));
  DQ_TRY(CheckSubscribersSurvive(source, transaction.committed()));
  PutDefinition({present.id, source, present.process, present.schemas},
                transaction);
  stored::Queue& queue = transaction.sources.Edit(source.name).queue;
  if (source.keep_state && !present.source.keep_state) {
    queue.set_unfilled(true);
  }
  if (source.update_mode == UpdateMode::kDirect) {
    Release(queue);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::ApplySourceResponse> Engine::ApplySource(
    const v1::ApplySourceRequest& request) {
  using Response = v1::ApplySourceResponse;
  const size_t most = system_->limits().max_fields;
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
  DQ_TRY(system_->ChangeAlone([&](Transaction& transaction) -> absl::Status {
    const Source* present = transaction.sources.Find(source.name);
    if (present == nullptr) {
      response.set_outcome(Response::OUTCOME_CREATED);
      DQ_TRY(CreateSource(source, transaction));
    } else if (present->definition->source == source) {
      response.set_outcome(Response::OUTCOME_UNCHANGED);
    } else {
      response.set_outcome(Response::OUTCOME_ALTERED);
      DQ_TRY(system_->CheckUnlocked(source.name));
      DQ_TRY(AlterSource(*present->definition, source, transaction));
    }
    response.set_unfilled(
        transaction.sources.Find(source.name)->queue.unfilled());
    return absl::OkStatus();
  }));
  return response;
}

absl::StatusOr<v1::DeleteSourceResponse> Engine::DeleteSource(
    const v1::DeleteSourceRequest& request) {
  const std::string& name = request.source();
  DQ_TRY(system_->ChangeAlone([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Source* source, transaction.FindSource(name));
    DQ_TRY(system_->CheckUnlocked(name));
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
    DQ_TRY(PurgeEntries(system_->store(), definition, keys::kNoEnd, queue,
                        writes));
    writes.DeleteRange(keys::Under(keys::RowPrefix(definition.id)));
    writes.DeleteRange(keys::Under(keys::LedgerPrefix(definition.id)));
    writes.Delete(keys::Named(keys::kDefinitions, name));
    transaction.batch = std::move(writes);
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

absl::StatusOr<v1::CollectResponse> Engine::Collect(
    const v1::CollectRequest& request) {
  v1::CollectResponse response;
  DQ_TRY(system_->Change([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Source* source, transaction.FindSource(request.source()));
    if (source->queue.first_waiting() != 0) {
      *response.mutable_released() =
          ReportBetween(source->queue.released(), source->queue.queued());
      Release(transaction.sources.Edit(request.source()).queue);
    }
    return absl::OkStatus();
  }));
  return response;
}

}  // namespace deltaq::server
