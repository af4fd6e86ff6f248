// Makes a repaired store consistent. Any commit may be lost from it, in whole
// or in part, so nothing that a consumer holds can be trusted to continue.

#include <algorithm>

#include "server/engine/engine.h"
#include "server/delivery/reports.h"
#include "server/format/totals.h"
#include "server/log/chunk.h"
#include "server/log/entries.h"
#include "server/log/segment.h"

namespace deltaq::server {
namespace {

// Lost commits took positions and ids, which must not be used again.
constexpr uint64_t kPositionGap = 1'000'000'000;
constexpr uint32_t kIdGap = 100'000;

bool IsReadable(storage::ClaimedStore& store, const Definition& definition,
                const stored::Entry& entry) {
  if (!entry.has_segment()) {
    return DecodeChunk(entry.chunk(), definition, definition.schema()).ok();
  }
  for (uint32_t i = 0; i < entry.segment().chunks(); ++i) {
    const auto chunk = ReadChunk(store, entry.segment(), i);
    if (!chunk.ok() || !*chunk ||
        !DecodeChunk(**chunk, definition, definition.schema()).ok()) {
      return false;
    }
  }
  return true;
}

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
    if (!IsReadable(system.store(), definition, *entry)) {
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
  DQ_TRY(DropEntries(system.store(), definition.id, from,
                     Position{found.purged_through()}, out));
  Release(found);
  queue = found;
  return absl::OkStatus();
}

absl::Status CountRows(System& system, const Definition& definition,
                       stored::Queue& queue, storage::WriteBatch& out) {
  RowCounts counts;
  DQ_TRY(storage::RangeCursor(system.store(),
                              keys::Under(keys::RowPrefix(definition.id)),
                              system.limits().step_bytes)
             .ForEach([&](const std::string& key, const std::string& bytes) {
               const auto row = StoredRow::Parse(bytes);
               if (!row.ok() || row->schema_version > definition.version()) {
                 out.Delete(key);
               } else {
                 ++(row->live() ? counts.rows : counts.tombstones);
               }
               return absl::OkStatus();
             }));
  queue.set_rows(counts.rows);
  queue.set_tombstones(counts.tombstones);
  return absl::OkStatus();
}

absl::Status CutOffForSalvage(const std::string& name,
                              const Subscriber& subscriber,
                              Transaction& transaction) {
  DQ_TRY(transaction.ChangePointer(name, [](Transitions& transitions) {
    transitions.CancelFulls();
    transitions.CutOff("the store was salvaged, and LUWs may have been lost");
    return absl::OkStatus();
  }));
  for (const std::string& source : subscriber.SourceNames()) {
    if (transaction.sources.Find(source) == nullptr) {
      transaction.batch.Delete(keys::Named(keys::kSubscriptions, name));
      transaction.subscribers.Erase(name);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::PurgeResponse> Engine::Salvage() {
  v1::PurgeResponse response;
  DQ_TRY(system_->ChangeAlone([&](Transaction& transaction) -> absl::Status {
    const Catalog& catalog = transaction.committed();
    ByName<stored::Queue> queues;
    storage::WriteBatch writes;
    for (const auto& [name, source] : catalog.sources) {
      stored::Queue& queue = queues[name] = source.queue;
      DQ_TRY(SalvageQueue(*system_, *source.definition, queue, writes));
      DQ_TRY(CountRows(*system_, *source.definition, queue, writes));
    }
    transaction.batch = std::move(writes);
    stored::System& system = transaction.EditSystem();
    stored::Totals removed;
    for (const auto& [name, source] : catalog.sources) {
      AddBetween(source.queue.purged(), queues[name].purged(), removed);
      system.set_head(std::max(system.head(), queues[name].head()));
      system.set_last_id(
          std::max(system.last_id(), Number(source.definition->id)));
      transaction.sources.Edit(name).queue = queues[name];
    }
    system.set_head(system.head() + kPositionGap);
    system.set_last_id(system.last_id() + kIdGap);
    *response.mutable_removed() = ReportTotals(removed);
    for (const auto& [name, subscriber] : catalog.subscribers) {
      response.add_cut_off_subscriptions(name);
      DQ_TRY(CutOffForSalvage(name, subscriber, transaction));
    }
    return absl::OkStatus();
  }));
  return response;
}

}  // namespace deltaq::server
