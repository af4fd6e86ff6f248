#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "deltaq/batch.h"
#include "server/state/figures.h"

namespace deltaq::server {

// What a LUW, or one step of a large one, does to a DataSource.
struct Changes {
  // The records to be queued.
  RecordBatch images;
  // The new rows, serialized, by their row keys.
  absl::flat_hash_map<std::string, std::string> rows;
  // The difference that those make to the state's figures.
  StateFigures figures;
  uint64_t corrected = 0;
  uint64_t overridden_rows = 0;
};

// Returns a row as it was before the changes, or null. It does no I/O.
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
  // The same for a caller who has the stored row, or null if there is none.
  // REQUIRES: this editor has not changed the row.
  absl::Status Seek(const std::string& key, const std::string* row);

  const StoredRow& row() const { return row_; }
  // REQUIRES: the row is live.
  std::span<const Value> values() const { return values_; }
  bool Knows(size_t field) const { return decoder_.Knows(row_, field); }
  bool Equals(std::span<const Value> values) const;

  // Dates the rows that are written from now on. By default, they are as new as
  // the LUW's position.
  void set_as_of(Position as_of) { as_of_ = as_of; }

  // Each ends the work on the current row. If there is nothing to change, they
  // only renew the row's date.
  void Set(std::span<const Value> values, Modes modes);
  void Remove(Modes modes);

  void CountCorrection() { ++changes_.corrected; }
  const Definition& definition() const { return *definition_; }
  // The size of the images so far.
  size_t image_bytes() const { return changes_.images.bytes(); }

  // The images have their signs as pushed: see model/rules/images.h.
  Changes Finish() &&;

 private:
  void AddNegated(RecordMode mode);
  void Write(StoredRow row);

  DefinitionPtr definition_;
  Position position_;
  Position as_of_;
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
