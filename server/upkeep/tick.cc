// The work that falls due with time: collective runs, clean-up, writing the
// journal back, and forgetting old receipts and tombstones.

#include <algorithm>

#include "server/format/reports.h"
#include "server/ingest/receipts.h"
#include "server/upkeep/calls.h"

namespace deltaq::server {
namespace {

// Range deletions slow a store's reads, so clean-up runs seldom.
constexpr absl::Duration kCleanUpInterval = absl::Seconds(30);
constexpr absl::Duration kLowSpaceInterval = absl::Seconds(2);
constexpr absl::Duration kExpiryInterval = absl::Hours(1);

// A deleted key keeps a tombstone, so that an older snapshot or a setup does
// not bring it back. Are there enough to be worth a pass over the whole state?
bool HasManyTombstones(const stored::Queue& queue) {
  return !queue.unfilled() && queue.purged_through() != 0 &&
         queue.tombstones() * 4 > queue.rows();
}

bool IsTombstoneThrough(Position position, const StoredRow& row) {
  return !row.live() && std::max(row.as_of, row.changed) <= position;
}

// Drops those of the keys that hold a tombstone as old as purged records.
// Snapshots that one of them would have overruled are refused from now on.
absl::Status SweepKeys(std::span<const std::string> row_keys,
                       const Source& source, Transaction& transaction) {
  const Position purged{source.queue.purged_through()};
  Position oldest_base{source.queue.oldest_base()};
  const auto sweep = [&](WorkingRows& rows) -> absl::StatusOr<Changes> {
    Changes changes{RecordBatch(source.definition->schema())};
    for (const std::string& key : row_keys) {
      if (rows.Get(key).empty()) {
        continue;
      }
      DQ_ASSIGN(const StoredRow row, StoredRow::Parse(rows.Get(key)));
      if (IsTombstoneThrough(purged, row)) {
        rows.Erase(key);
        changes.figures.Remove(key, row);
        oldest_base = std::max(oldest_base, row.as_of);
      }
    }
    return changes;
  };
  const std::string& name = source.definition->name();
  DQ_TRY(transaction.EditRows(name, sweep).status());
  transaction.sources.Edit(name).queue.set_oldest_base(Number(oldest_base));
  return absl::OkStatus();
}

// Returns false, and does nothing, once a copy of the state or a large LUW has
// begun, since both need the tombstones to stay.
absl::StatusOr<bool> SweepIfQuiet(System& system, const Definition& definition,
                                  std::span<const std::string> row_keys) {
  const Source* quiet = nullptr;
  DQ_TRY(system.group_commit().Run(
      {.prefetch =
           [&](Prefetch& prefetch) {
             const auto source = prefetch.catalog.FindSource(definition);
             if (source.ok() && (*source)->copies.empty() &&
                 !system.group_commit().IsLocked(definition.name())) {
               quiet = *source;
               prefetch.rows.push_back({&quiet->queue, row_keys});
             }
           },
       .apply =
           [&](Transaction& transaction) {
             return quiet == nullptr ? absl::OkStatus()
                                     : SweepKeys(row_keys, *quiet, transaction);
           },
       .alone = true}));
  return quiet != nullptr;
}

// The store shows only which keys are worth a look, because the journal may
// have newer rows for them.
absl::Status SweepTombstones(System& system, const Source& source) {
  const Position purged{source.queue.purged_through()};
  storage::KeyRange rest = keys::Under(keys::RowPrefix(source.definition->id));
  for (bool more = true; more;) {
    DQ_ASSIGN(const storage::Page page,
              system.store().Scan(rest, system.limits().step_bytes / 4));
    std::vector<std::string> old_tombstones;
    for (const auto& [key, bytes] : page.items) {
      DQ_ASSIGN(const StoredRow row, StoredRow::Parse(bytes));
      if (IsTombstoneThrough(purged, row)) {
        old_tombstones.push_back(key);
      }
    }
    more = page.more && !page.items.empty();
    if (more) {
      rest.begin = page.items.back().first + '\0';
    }
    if (!old_tombstones.empty()) {
      DQ_ASSIGN(const bool swept,
                SweepIfQuiet(system, *source.definition, old_tombstones));
      more = more && swept;
    }
  }
  return absl::OkStatus();
}

// Without callers, nothing else would show that the trouble has passed.
absl::Status TryStoreAfterFailure(System& system) {
  if (system.group_commit().last_outcome().ok()) {
    return absl::OkStatus();
  }
  return system.Change([](Transaction& transaction) {
    transaction.EditSystem();
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<v1::CollectResponse> Collect(System& system,
                                            const v1::CollectRequest& request) {
  v1::CollectResponse response;
  DQ_TRY(system.Change([&](Transaction& transaction) -> absl::Status {
    DQ_ASSIGN(const Source* source, transaction.FindSource(request.source()));
    if (source->queue.first_waiting() != 0) {
      *response.mutable_released() =
          ReportBetween(source->queue.released(), source->queue.queued());
      CollectWaitingLuws(transaction.sources.Edit(request.source()).queue);
    }
    return absl::OkStatus();
  }));
  return response;
}

absl::Status Tick(System& system, TickTimes& last) {
  system.group_commit().Tick();
  system.background().Resume();
  system.rows().Tick();
  const absl::Time now = system.environment().now();
  // The distance counts in both directions, so that a clock that was set back
  // does not stop the work.
  const auto is_due = [now](absl::Time& since, absl::Duration interval) {
    const bool passed = absl::AbsDuration(now - since) >= interval;
    since = passed ? now : since;
    return passed;
  };
  const bool expire = is_due(last.expiry, kExpiryInterval);
  std::vector<v1::CollectRequest> collections;
  std::vector<Source> sweeps;
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    for (const auto& [name, source] : catalog.sources) {
      const absl::Duration every = source.definition->source.collect_every;
      if (source.queue.first_waiting() != 0 && every != absl::ZeroDuration() &&
          absl::FromUnixMicros(source.queue.first_waiting_time()) + every <=
              now) {
        collections.emplace_back().set_source(name);
      }
      if (expire && HasManyTombstones(source.queue)) {
        sweeps.push_back(source);
      }
    }
    return absl::OkStatus();
  }));
  absl::Status status = TryStoreAfterFailure(system);
  status.Update(system.last_deletion());
  for (const v1::CollectRequest& collection : collections) {
    status.Update(Collect(system, collection).status());
  }
  if (is_due(last.clean_up,
             system.SpaceIsLow() ? kLowSpaceInterval : kCleanUpInterval)) {
    status.Update(Purge(system, {}).status());
  }
  if (expire) {
    status.Update(ExpireReceipts(system));
  }
  for (const Source& source : sweeps) {
    status.Update(SweepTombstones(system, source));
  }
  return status;
}

}  // namespace deltaq::server
