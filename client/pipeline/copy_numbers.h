#pragma once

// Gives keys to the rows of a table that has none. The equal rows of such a
// table share a hash, and have the copy numbers from 1 up, without a gap. So an
// insert takes the next number, and a deletion removes the highest.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "client/pipeline/table.h"
#include "client/sql/connection.h"
#include "deltaq/producer.h"

namespace deltaq::pipeline {

// Numbers one table's rows within one LUW. It asks the server how many copies
// a row had before the LUW, and keeps its own counts in bounded memory.
class CopyNumbers {
 public:
  // If `starts_empty`, the LUW replaces the table's rows. The producer and the
  // table must outlive this.
  CopyNumbers(const Producer& producer, const Table& table, bool starts_empty);

  // Returns the records with their two key fields filled in. Deleting a row
  // that the table lacks is a MISMATCH.
  absl::StatusOr<RecordBatch> Number(const RecordBatch& records);

 private:
  using Hash = absl::uint128;

  // Puts the count of each hash into `counts_`.
  absl::Status FindCounts(const std::vector<Hash>& hashes);
  // Each of these two adds the counts that it finds to `counts_`.
  absl::Status FindSpilledCounts(const std::vector<Hash>& hashes);
  absl::Status AskServerForCounts(const std::vector<Hash>& hashes);
  absl::Status Spill();

  const Producer& producer_;
  const Table& table_;
  const bool starts_empty_;
  absl::flat_hash_map<Hash, int64_t> counts_;
  // A temporary database with older counts, once there are too many.
  std::unique_ptr<sql::Connection> spilled_;
};

}  // namespace deltaq::pipeline
