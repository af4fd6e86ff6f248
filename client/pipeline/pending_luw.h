#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "client/pipeline/copy_numbers.h"
#include "client/pipeline/table.h"
#include "client/pipeline/turn.h"

namespace deltaq::pipeline {

// Gathers the rows of any number of tables into one LUW of any size, in bounded
// memory. Dropped before Commit, it stores nothing.
//
// A row has one value for each of its table's columns. The turn and the tables
// must outlive this, and the tables must keep their schemas meanwhile.
class PendingLuw {
 public:
  static absl::StatusOr<PendingLuw> Begin(Turn& turn);

  // Inserts or updates the row of a key. In a table without a key, it inserts
  // one more such row, and no value may be unchanged.
  absl::Status Put(const Table& table, std::span<const Value> row,
                   const Unchanged& unchanged = {});
  // Deletes the row of a key, whose other values do not matter. In a table
  // without a key, it deletes one row that equals `row`.
  absl::Status Delete(const Table& table, std::span<const Value> row);

  // Both drop what this LUW has for the table so far. After BeginSnapshot, the
  // rows that are put are its whole content, however many that deletes.
  absl::Status BeginSnapshot(const Table& table);
  absl::Status Truncate(const Table& table);

  // The size of all rows so far, as RecordBatch::bytes counts it.
  uint64_t bytes() const { return bytes_; }
  // A history needs the time of each transaction, and a LUW has only one.
  bool has_rows_for_history() const { return has_rows_for_history_; }

  absl::StatusOr<Receipt> Commit(const Progress& progress);

 private:
  PendingLuw(Turn& turn, LuwWriter writer);

  RecordBatch& BatchOf(const Table& table);
  void NoteKindOf(const Table& table);
  // Returns the row with room for the key fields that a table without a key
  // gets later.
  std::span<const Value> WithAllFields(const Table& table,
                                       std::span<const Value> row);
  absl::Status CountLastRecord(const RecordBatch& batch);
  void StartOver(const Table& table);
  absl::Status Flush();

  Turn* turn_;
  LuwWriter writer_;
  absl::flat_hash_map<const Table*, RecordBatch> batches_;
  std::map<const Table*, CopyNumbers> copy_numbers_;
  std::vector<Value> padded_row_;
  uint64_t bytes_ = 0;
  uint64_t flushed_bytes_ = 0;
  bool has_rows_for_history_ = false;
};

}  // namespace deltaq::pipeline
