#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "server/state/row_editor.h"

namespace deltaq::server {

// Checked records as pushed, under the latest schema. No pair of images is
// split.
struct PushedRecords {
  RecordBatch records;
  std::span<const std::string> row_keys;
  // How many of the DataSource's records in the LUW precede these.
  uint64_t earlier_records = 0;
};

// Completes each record against its stored row: what a DSO's activation does.
absl::StatusOr<Changes> Complete(PushedRecords pushed, RowEditor editor);

// For an unfilled state, which cannot tell what a key held before: keeps the
// rows up to date, and queues the records as they are.
absl::StatusOr<Changes> Track(PushedRecords pushed, RowEditor editor);

}  // namespace deltaq::server
