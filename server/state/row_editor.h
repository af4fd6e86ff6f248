#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "deltaq/batch.h"
#include "server/format/row.h"

namespace deltaq::server {

// How a LUW moves a DataSource's counters.
struct RowCounts {
  void operator+=(const RowCounts& other);
  void AddTo(stored::Queue& queue) const;

  int64_t rows = 0;
  int64_t tombstones = 0;
  uint64_t corrected = 0;
};

// What a LUW, or one step of a large one, does to a DataSource.
struct Changes {
  // To be queued.
  RecordBatch images;
  // Serialized, by row key.
  absl::flat_hash_map<std::string, std::string> rows;
  RowCounts counts;
};

// A row as it was before the changes, or null. Does no I/O.
using RowLookup = std::function<const std::string*(const std::string& key)>;

// The row key of each record. Refuses a key that is too long to store.
absl::StatusOr<std::vector<std::string>> RowKeys(const Definition& definition,
                                                 const RecordBatch& records,
                                                 uint64_t earlier_records);

// Changes rows one at a time, and writes the full images of each change.
// Nothing outside it changes, so a refused LUW just drops its editor.
class RowEditor {
 public:
  // The record modes in which a change is queued: U, V and W if it came so.
  struct Modes {
    RecordMode before = RecordMode::kBefore;
    RecordMode after = RecordMode::kAfter;
    RecordMode reverse = RecordMode::kReverse;
  };

  RowEditor(DefinitionPtr definition, Position position, RowLookup lookup);

  void Reserve(size_t rows);

  // Makes this key's row the current one. `key` lasts until the next call.
  absl::Status Seek(const std::string& key);
  // The same, where the caller has the row, or null, and no change precedes.
  absl::Status Seek(const std::string& key, const std::string* row);

  const StoredRow& row() const { return row_; }
  // Of a live row.
  std::span<const Value> values() const { return values_; }
  bool Knows(size_t field) const { return decoder_.Knows(row_, field); }
  bool Equals(std::span<const Value> values) const;

  // Each ends the work on the current row. If there is nothing to change, they
  // only note that the key was touched.
  void Set(std::span<const Value> values, Modes modes);
  void Remove(Modes modes);

  void CountCorrection() { ++changes_.counts.corrected; }
  const Definition& definition() const { return *definition_; }

  // The images are as pushed: see model/rules/inversion.h.
  Changes Finish() &&;

 private:
  void AddNegated(RecordMode mode);
  void Write(StoredRow row);

  DefinitionPtr definition_;
  Position position_;
  RowLookup lookup_;
  RowDecoder decoder_;
  Changes changes_;

  const std::string* key_ = nullptr;
  bool stored_ = false;
  StoredRow row_;
  std::vector<Value> values_;
  std::vector<Value> negated_;
  std::string encoded_;
};

// One record's values. `negate` turns a before image back into its row.
void ReadRecord(const RecordBatch& records, size_t record, bool negate,
                std::vector<Value>& values);

}  // namespace deltaq::server
