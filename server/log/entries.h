#pragma once

#include <cstddef>
#include <optional>

#include "absl/time/time.h"
#include "server/format/definition.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Walks a DataSource's entries, from the first that has a LUW after `after`.
class EntryCursor {
 public:
  EntryCursor(storage::ClaimedStore& store, SourceId source, Position after,
              size_t page_bytes);

  absl::StatusOr<std::optional<stored::Entry>> Next();
  size_t held_bytes() const { return items_.held_bytes(); }

 private:
  storage::RangeCursor items_;
};

absl::StatusOr<std::optional<stored::Entry>> EntryAfter(
    storage::ClaimedStore& store, SourceId source, Position after);

// Returns the position, from `after` on, that the first LUW stored at or after
// a time follows. It bisects the queue, and so takes the times to rise.
absl::StatusOr<Position> PositionBefore(storage::ClaimedStore& store,
                                        SourceId source, absl::Time time,
                                        Position after, Position head);

// The index of the entry's first LUW after a position, or the number of its
// LUWs.
int LuwAfter(const stored::Entry& entry, Position after);

// The running totals before one of the entry's LUWs.
stored::Totals TotalsBefore(const stored::Entry& entry, int luw,
                            const Definition& definition);

// The running totals at a position. Right only if clean-up has not passed that
// position, which the caller checks afterwards.
absl::StatusOr<stored::Totals> TotalsAt(storage::ClaimedStore& store,
                                        const Definition& definition,
                                        const stored::Queue& queue,
                                        Position position);

// Returns kDamaged unless all of the entry's records are there, and can be
// decoded.
absl::Status CheckRecordsReadable(storage::ClaimedStore& store,
                                  const Definition& definition,
                                  const stored::Entry& entry);

// Discards the entries with keys in this range, and what belongs to them. Some
// may be readable for a while, so readers begin after `purged_through`.
void DropEntries(SourceId source, Position after, Position through,
                 storage::WriteBatch& out);

// Removes the entries that lie wholly within `through`.
// REQUIRES: `queue` agrees with the store.
absl::Status PurgeEntries(storage::ClaimedStore& store,
                          const Definition& definition, Position through,
                          stored::Queue& queue, storage::WriteBatch& out);

}  // namespace deltaq::server
