#pragma once

// An init copies the state as of one position while pushes go on. During the
// copy, whoever first changes a row after that position saves the old one.

#include <optional>
#include <span>
#include <string>

#include "model/rules/selection.h"
#include "server/format/row.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

struct RunningCopy {
  // Of its saved rows, and of its segment.
  StagingId id{};
  Position position{};
};

// Call it in the commit that replaces `old_row` with `new_row`.
void SaveForCopies(std::span<const RunningCopy> copies, const std::string& key,
                   const std::string& old_row, const std::string& new_row,
                   storage::WriteBatch& out);

class StateReader {
 public:
  // `selection` is bound to the definition's latest schema.
  StateReader(storage::ClaimedStore& store, DefinitionPtr definition,
              RunningCopy copy, Selection selection, size_t step_bytes);

  // The next rows as new images, perhaps none. Nullopt at the end.
  absl::StatusOr<std::optional<RecordBatch>> Next();

 private:
  storage::ClaimedStore* store_;
  DefinitionPtr definition_;
  RunningCopy copy_;
  Selection selection_;
  size_t step_bytes_;
  storage::KeyRange rest_;
  RowDecoder decoder_;
};

}  // namespace deltaq::server
