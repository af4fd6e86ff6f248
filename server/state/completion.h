#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "server/state/row_editor.h"

namespace deltaq::server {

// Checked records as pushed, under the latest schema. No pair of images is
// split.
struct PushedRecords {
  RecordBatch records;
  const PreparedRecords& prepared;
  // How many of the DataSource's records in the LUW precede these.
  uint64_t earlier_records = 0;
  // The limit for a record once its unchanged values are filled in.
  size_t max_record_bytes = 0;
};

// The row that a LUW's latest deletion has found, as a batch of one record. It
// is absent if the state had no such row.
using DeletedRow = std::optional<RecordBatch>;

// Completes each record against its stored row: what a DSO's activation does.
//
// `deleted_row` serves a moved row that opens a batch. It is absent for a LUW's
// first batch, and each call leaves it ready for the next.
absl::StatusOr<Changes> Complete(PushedRecords pushed, RowEditor editor,
                                 DeletedRow& deleted_row);

// For an unfilled state, which cannot tell what a key held before: keeps the
// rows up to date, and queues the records as they are. Refuses
// unchanged values.
absl::StatusOr<Changes> Track(PushedRecords pushed, RowEditor editor);

}  // namespace deltaq::server
