#pragma once

// An init copies the state as of one position while pushes go on. During the
// copy, whoever first changes a row after that position saves the old one.

#include <optional>
#include <span>
#include <string>

#include "model/rules/selection.h"
#include "server/state/figures.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

struct RunningCopy {
  // It names both the saved rows and the segment that the copy fills.
  StagingId id{};
  Position position{};
};

// Call it in the commit that replaces `old_row` with `new_row`.
void SaveForCopies(std::span<const RunningCopy> copies, std::string_view key,
                   std::string_view old_row, std::string_view new_row,
                   storage::WriteBatch& out);

class StateReader {
 public:
  // `queue` is as it was at the copy's position. `selection` is bound to the
  // definition's latest schema.
  StateReader(storage::ClaimedStore& store, DefinitionPtr definition,
              stored::Queue queue, RunningCopy copy, Selection selection,
              size_t step_bytes);

  // Returns the next rows as new images, perhaps none, or nullopt at the end.
  // The end is kDamaged if the rows do not add up to the queue's figures.
  absl::StatusOr<std::optional<RecordBatch>> Next();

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
