#pragma once

#include <span>
#include <string>

#include "server/state/row_editor.h"

namespace deltaq::server {

// Undoes completed records of the LUW at `position`, last first. `stored` has
// the rows as they were before the reversal began.
absl::StatusOr<Changes> Undo(RecordBatch queued,
                             std::span<const std::string> row_keys,
                             Position position, const WorkingRows& stored,
                             RowEditor editor);

// The opposite of additive records, last first.
RecordBatch Opposite(const RecordBatch& additive);

}  // namespace deltaq::server
