#include "server/log/entries.h"

#include <algorithm>

#include "server/format/discards.h"
#include "server/format/parse.h"
#include "server/format/totals.h"
#include "server/log/chunk.h"
#include "server/log/segment.h"

namespace deltaq::server {

EntryCursor::EntryCursor(storage::ClaimedStore& store, SourceId source,
                         Position after, size_t page_bytes)
    : items_(store,
             keys::Between(keys::Series::kEntries, source,
                           std::min(after, keys::kNoEnd), keys::kNoEnd),
             page_bytes) {}

absl::StatusOr<std::optional<stored::Entry>> EntryCursor::Next() {
  DQ_ASSIGN(const auto* item, items_.Peek());
  if (item == nullptr) {
    return std::nullopt;
  }
  items_.Pop();
  DQ_ASSIGN(stored::Entry entry, Parse<stored::Entry>(item->second));
  if (entry.luws().empty()) {
    return Damaged("a queue entry is empty");
  }
  return entry;
}

absl::StatusOr<std::optional<stored::Entry>> EntryAfter(
    storage::ClaimedStore& store, SourceId source, Position after) {
  return EntryCursor(store, source, after, 1).Next();
}

absl::StatusOr<Position> PositionBefore(storage::ClaimedStore& store,
                                        SourceId source, absl::Time time,
                                        Position after, Position head) {
  uint64_t low = Number(after);
  uint64_t high = time == absl::InfinitePast() ? low : Number(head);
  while (low < high) {
    const uint64_t middle = low + (high - low) / 2;
    DQ_ASSIGN(const auto entry, EntryAfter(store, source, Position{middle}));
    if (entry && absl::FromUnixMicros(entry->time()) < time) {
      low = entry->luws().rbegin()->position();
    } else {
      high = entry ? std::min(middle, entry->previous()) : middle;
    }
  }
  return Position{low};
}

int LuwAfter(const stored::Entry& entry, Position after) {
  const auto& luws = entry.luws();
  return std::partition_point(luws.begin(), luws.end(),
                              [after](const stored::Luw& luw) {
                                return Position{luw.position()} <= after;
                              }) -
         luws.begin();
}

stored::Totals TotalsBefore(const stored::Entry& entry, int luw,
                            const Definition& definition) {
  stored::Totals totals = entry.totals();
  for (int i = luw; i < entry.luws_size(); ++i) {
    Uncount(entry.luws(i), definition.name(), totals);
  }
  return totals;
}

absl::StatusOr<stored::Totals> TotalsAt(storage::ClaimedStore& store,
                                        const Definition& definition,
                                        const stored::Queue& queue,
                                        Position position) {
  if (Number(position) >= queue.head()) {
    return queue.queued();
  }
  DQ_ASSIGN(const auto entry, EntryAfter(store, definition.id, position));
  return entry ? TotalsBefore(*entry, LuwAfter(*entry, position), definition)
               : queue.queued();
}

absl::Status CheckRecordsReadable(storage::ClaimedStore& store,
                                  const Definition& definition,
                                  const stored::Entry& entry) {
  if (!entry.has_segment()) {
    return DecodeChunk(entry.chunk(), definition, definition.version())
        .status();
  }
  for (uint32_t i = 0; i < entry.segment().chunks(); ++i) {
    DQ_ASSIGN(const auto chunk, ReadChunk(store, entry.segment(), i));
    if (!chunk) {
      return Damaged("a package of " + definition.name() + " is missing");
    }
    DQ_TRY(DecodeChunk(*chunk, definition, definition.version()).status());
  }
  return absl::OkStatus();
}

void DropEntries(SourceId source, Position after, Position through,
                 storage::WriteBatch& out) {
  using enum keys::Series;
  if (after < through) {
    for (const keys::Series series : {kEntries, kSegments, kReversals}) {
      Discard(keys::Between(series, source, after, through), out);
    }
  }
}

absl::Status PurgeEntries(storage::ClaimedStore& store,
                          const Definition& definition, Position through,
                          stored::Queue& queue, storage::WriteBatch& out) {
  const Position from{queue.purged_through()};
  DQ_ASSIGN(const auto kept,
            EntryAfter(store, definition.id, std::max(from, through)));
  const Position last{kept ? kept->previous() : queue.head()};
  if (last <= from) {
    return absl::OkStatus();
  }
  DropEntries(definition.id, from, last, out);
  queue.set_purged_through(Number(last));
  *queue.mutable_purged() =
      kept ? TotalsBefore(*kept, 0, definition) : queue.queued();
  return absl::OkStatus();
}

}  // namespace deltaq::server
