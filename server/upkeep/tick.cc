// The work that falls due with time: collective runs, clean-up, and forgetting
// old receipts and tombstones.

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

// Drops the page's tombstones that are as old as purged records. Snapshots that
// one of them would have overruled are refused from now on.
absl::Status SweepPage(const storage::Page& page, const Source& source,
                       Transaction& transaction) {
  stored::Queue queue = source.queue;
  storage::WriteBatch deletions;
  for (const auto& [key, bytes] : page.items) {
    DQ_ASSIGN(const StoredRow row, StoredRow::Parse(bytes));
    if (!row.live() &&
        Number(std::max(row.as_of, row.changed)) <= queue.purged_through()) {
      deletions.Delete(key);
      queue.set_tombstones(queue.tombstones() - 1);
      queue.set_oldest_base(std::max(queue.oldest_base(), Number(row.as_of)));
    }
  }
  if (!deletions.changes.empty()) {
    transaction.Write(std::move(deletions));
    transaction.sources.Edit(source.definition->name()).queue =
        std::move(queue);
  }
  return absl::OkStatus();
}

// It gives up when a copy of the state or a large LUW begins, since both need
// the tombstones to stay.
absl::Status SweepTombstones(System& system, const Definition& definition) {
  storage::KeyRange rest = keys::Under(keys::RowPrefix(definition.id));
  for (bool more = true; more;) {
    DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
      const auto source = transaction.FindSource(definition);
      if (!source.ok() || !(*source)->copies.empty() ||
          system.group_commit().IsLocked(definition.name())) {
        more = false;
        return absl::OkStatus();
      }
      DQ_ASSIGN(const storage::Page page,
                system.store().Scan(rest, system.limits().step_bytes / 4));
      more = page.more && !page.items.empty();
      if (more) {
        rest.begin = page.items.back().first + '\0';
      }
      return SweepPage(page, **source, transaction);
    }));
  }
  return absl::OkStatus();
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
  std::vector<DefinitionPtr> sweeps;
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    for (const auto& [name, source] : catalog.sources) {
      const absl::Duration every = source.definition->source.collect_every;
      if (source.queue.first_waiting() != 0 && every != absl::ZeroDuration() &&
          absl::FromUnixMicros(source.queue.first_waiting_time()) + every <=
              now) {
        collections.emplace_back().set_source(name);
      }
      if (expire && HasManyTombstones(source.queue)) {
        sweeps.push_back(source.definition);
      }
    }
    return absl::OkStatus();
  }));
  absl::Status status;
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
  for (const DefinitionPtr& definition : sweeps) {
    status.Update(SweepTombstones(system, *definition));
  }
  return status;
}

}  // namespace deltaq::server
