// Makes a repaired store consistent. Any commit may be lost from it, in whole
// or in part, so nothing that a consumer holds can be trusted to continue.

#include <algorithm>

#include "base/check.h"
#include "server/delivery/transitions.h"
#include "server/format/reports.h"
#include "server/format/totals.h"
#include "server/log/entries.h"
#include "server/upkeep/calls.h"

namespace deltaq::server {
namespace {

// Lost commits took positions and ids, which must not be used again.
constexpr uint64_t kPositionGap = 1'000'000'000;
constexpr uint32_t kIdGap = 100'000;

// Keeps the entries after the last hole, and sets the counters by them.
absl::Status SalvageQueue(System& system, const Definition& definition,
                          stored::Queue& queue, storage::WriteBatch& out) {
  const Position from{queue.purged_through()};
  stored::Queue found = queue;
  found.set_head(queue.purged_through());
  *found.mutable_queued() = queue.purged();
  EntryCursor entries(system.store(), definition.id, from,
                      system.limits().step_bytes);
  while (true) {
    DQ_ASSIGN(const auto entry, entries.Next());
    if (!entry) {
      break;
    }
    const uint64_t last = entry->luws().rbegin()->position();
    if (!CheckRecordsReadable(system.store(), definition, *entry).ok()) {
      found.set_purged_through(last);
      *found.mutable_purged() = entry->totals();
    } else if (entry->previous() != found.head()) {
      found.set_purged_through(entry->previous());
      *found.mutable_purged() = TotalsBefore(*entry, 0, definition);
    }
    found.set_head(last);
    found.set_head_time(entry->time());
    *found.mutable_queued() = entry->totals();
  }
  // The counters know of later LUWs than the log has: a hole at the end.
  if (queue.head() > found.head()) {
    found = queue;
    found.set_purged_through(queue.head());
    *found.mutable_purged() = queue.queued();
  }
  DropEntries(definition.id, from, Position{found.purged_through()}, out);
  CollectWaitingLuws(found);
  queue = found;
  return absl::OkStatus();
}

// Drops the rows that cannot be read, and makes the figures those of the rest.
absl::Status SalvageState(System& system, const Definition& definition,
                          stored::Queue& queue, storage::WriteBatch& out) {
  StateFigures figures;
  DQ_TRY(storage::RangeCursor(system.store(),
                              keys::Under(keys::RowPrefix(definition.id)),
                              system.limits().step_bytes)
             .ForEach([&](const std::string& key, const std::string& bytes) {
               const auto row = StoredRow::Parse(bytes);
               if (!row.ok() || row->schema_version > definition.version()) {
                 out.Delete(key);
               } else {
                 figures.Add(key, *row);
               }
               return absl::OkStatus();
             }));
  // An init from the surviving rows would delete correct rows from a target. An
  // additive process cannot be unfilled, because a difference does not tell the
  // row.
  if (!figures.CheckAgainst(queue, definition.name()).ok() &&
      definition.process->images != Process::Images::kAdditive) {
    queue.set_unfilled(true);
    queue.set_refilling(true);
  }
  queue.set_rows(figures.rows);
  queue.set_tombstones(figures.tombstones);
  queue.set_checksum(figures.checksum);
  queue.set_highest_key(figures.highest_key);
  return absl::OkStatus();
}

// Each job keeps the memos that have survived. Those of a lost job go.
absl::Status SalvageMemos(System& system, Transaction& transaction,
                          storage::WriteBatch& out) {
  const Catalog& catalog = transaction.committed();
  ByName<stored::Extractor*> jobs_by_prefix;
  for (const auto& [name, job] : catalog.extractors) {
    stored::Extractor& edited = transaction.extractors.Edit(name);
    edited.clear_memos();
    if (const auto source = catalog.FindSource(job.source()); source.ok()) {
      jobs_by_prefix[keys::Memos((*source)->definition->id, job.job())] =
          &edited;
    }
  }
  return storage::RangeCursor(system.store(), keys::Under(keys::kMemos),
                              system.limits().step_bytes)
      .ForEach([&](const std::string& key, const std::string&) {
        auto owner = jobs_by_prefix.upper_bound(key);
        if (owner != jobs_by_prefix.begin() &&
            key.starts_with((--owner)->first)) {
          owner->second->set_memos(owner->second->memos() + 1);
        } else {
          out.Delete(key);
        }
        return absl::OkStatus();
      });
}

// Drops the counters or pointers whose DataSource or subscription is lost.
template <typename Owner>
absl::Status DropOrphans(System& system, std::string_view prefix,
                         const ByName<Owner>& owners,
                         storage::WriteBatch& out) {
  return storage::RangeCursor(system.store(), keys::Under(prefix),
                              system.limits().step_bytes)
      .ForEach([&](const std::string& key, const std::string&) {
        if (!owners.contains(key.substr(prefix.size()))) {
          out.Delete(key);
        }
        return absl::OkStatus();
      });
}

absl::Status CutOffForSalvage(const std::string& name,
                              const Subscriber& subscriber,
                              Transaction& transaction) {
  DQ_TRY(ChangePointer(transaction, name, [](Transitions& transitions) {
    transitions.CancelFulls();
    transitions.CutOff("the store was salvaged, and LUWs may have been lost");
    return absl::OkStatus();
  }));
  for (const std::string& source : subscriber.SourceNames()) {
    if (transaction.sources.Find(source) == nullptr) {
      transaction.subscribers.Erase(name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::PurgeResponse> Salvage(System& system) {
  DQ_CHECK(system.environment().for_salvage,
           "a salvage begins with the journal written back");
  v1::PurgeResponse response;
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    const Catalog& catalog = transaction.committed();
    ByName<stored::Queue> queues;
    storage::WriteBatch writes;
    for (const auto& [name, source] : catalog.sources) {
      stored::Queue& queue = queues[name] = source.queue;
      DQ_TRY(SalvageQueue(system, *source.definition, queue, writes));
      DQ_TRY(SalvageState(system, *source.definition, queue, writes));
    }
    DQ_TRY(DropOrphans(system, keys::kQueues, catalog.sources, writes));
    DQ_TRY(DropOrphans(system, keys::kPointers, catalog.subscribers, writes));
    DQ_TRY(SalvageMemos(system, transaction, writes));
    transaction.Write(std::move(writes));
    stored::System& counters = transaction.EditSystem();
    stored::Totals removed;
    for (const auto& [name, source] : catalog.sources) {
      AddBetween(source.queue.purged(), queues[name].purged(), removed);
      counters.set_head(std::max(counters.head(), queues[name].head()));
      counters.set_last_id(
          std::max(counters.last_id(), Number(source.definition->id)));
      transaction.sources.Edit(name).queue = queues[name];
    }
    counters.set_head(counters.head() + kPositionGap);
    counters.set_last_id(counters.last_id() + kIdGap);
    *response.mutable_removed() = ReportTotals(removed);
    for (const auto& [name, subscriber] : catalog.subscribers) {
      if (subscriber.pointer.id() == 0) {
        counters.set_last_id(counters.last_id() + 1);
        transaction.subscribers.Edit(name).pointer.set_id(counters.last_id());
      }
      response.add_cut_off_subscriptions(name);
      DQ_TRY(CutOffForSalvage(name, subscriber, transaction));
    }
    return absl::OkStatus();
  }));
  return response;
}

}  // namespace deltaq::server
