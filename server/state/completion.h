#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "server/state/row_editor.h"

namespace deltaq::server {

// Checked records as pushed, under the latest schema.
struct PushedRecords {
  RecordBatch records;
  const PreparedRecords& prepared;
  // How many of the DataSource's records in the LUW precede these.
  uint64_t earlier_records = 0;
  // The limit for a record once its unchanged values are filled in.
  size_t max_record_bytes = 0;
};

// What one batch of a LUW leaves for the next.
struct CarriedOver {
  // The row that the latest deletion has found, as a batch of one record. It is
  // absent if the state had no such row.
  std::optional<RecordBatch> deleted_row;
  // By row key, for the before images whose after image is still to come.
  absl::flat_hash_map<std::string, RecordMode> before_modes;
};

// Completes each record against its stored row: what a DSO's activation does.
absl::StatusOr<Changes> Complete(PushedRecords pushed, RowEditor editor,
                                 CarriedOver& carried);

// Estimates what unchanged values will add to the images of some batches. Each
// short record with one can copy the same large row again.
class UnchangedBytes {
 public:
  // `rows` has the fetched rows, and `row_keys` must outlive this.
  void Count(const RecordBatch& records, std::span<const std::string> row_keys,
             const WorkingRows& rows, const CarriedOver& carried);
  size_t total() const { return total_; }

 private:
  absl::flat_hash_map<std::string_view, size_t> row_bytes_;
  size_t total_ = 0;
};

// For an unfilled state, which cannot tell what a key held before: keeps the
// rows up to date, and queues the records as they are. Refuses
// unchanged values.
absl::StatusOr<Changes> Track(PushedRecords pushed, RowEditor editor);

}  // namespace deltaq::server
