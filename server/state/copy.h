#pragma once

// An init, or the draft of a snapshot, reads the state as of one position while
// pushes go on. During that copy, whoever first changes a row after the
// position saves the old one.

#include <optional>
#include <span>
#include <string>

#include "model/rules/selection.h"
#include "server/state/figures.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

struct RunningCopy {
  // Whether the copy must take the saved row in place of this one.
  bool IsLater(const StoredRow& row) const {
    return row.changed > position || (saves_every_key && row.as_of > position);
  }
  // A saved row lies under this, and then its key.
  std::string prefix() const { return keys::Staged(keys::kStagedRows, id); }

  // It names both the saved rows and the segment that an init fills.
  StagingId id{};
  Position position{};
  // Each key that a later LUW names is saved, even if it had a tombstone or
  // stays as it was. A key without a row is saved with an empty one.
  bool saves_every_key = false;
};

// Call it in the commit that replaces `old_row` with `new_row`.
void SaveForCopies(std::span<const RunningCopy> copies, std::string_view key,
                   std::string_view old_row, std::string_view new_row,
                   storage::WriteBatch& out);

// As ClaimedStore::Scan, for rows as they were at the copy's position. Unless
// the copy saves every key, tombstones may be missing.
absl::StatusOr<storage::Page> ScanAsOf(storage::ClaimedStore& store,
                                       const RunningCopy& copy,
                                       storage::KeyRange range,
                                       size_t max_bytes);

class StateReader {
 public:
  // `queue` is as it was at the copy's position. `selection` is bound to the
  // definition's latest schema.
  StateReader(storage::ClaimedStore& store, DefinitionPtr definition,
              stored::Queue queue, RunningCopy copy, Selection selection,
              size_t step_bytes);

  // Some rows of the state, as they were at the copy's position.
  struct Rows {
    storage::Page page;
    bool is_end = false;
  };

  // These two may run at the same time. Each takes the rows in their order.
  //
  // Reads the next rows, perhaps none.
  absl::StatusOr<Rows> Read();
  // Returns the rows as new images, perhaps none.
  absl::StatusOr<RecordBatch> ToImages(const Rows& rows);

  // Returns kDamaged if all rows do not add up to the queue's figures.
  absl::Status CheckAtEnd();

 private:
  storage::ClaimedStore* store_;
  DefinitionPtr definition_;
  stored::Queue queue_;
  RunningCopy copy_;
  Selection selection_;
  size_t step_bytes_;
  storage::KeyRange rest_;
  RowDecoder decoder_;
  StateFigures figures_;
};

}  // namespace deltaq::server
