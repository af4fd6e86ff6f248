#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "deltaq/batch.h"
#include "server/state/figures.h"
#include "server/state/working_rows.h"

namespace deltaq::server {

// What a LUW, or one step of a large one, does to a DataSource.
struct Changes {
  // The records to be queued.
  RecordBatch images;
  // The difference that the changed rows make to the state's figures.
  StateFigures figures;
  // They are the pushed records themselves, now all as new images.
  bool only_inserts = false;
  uint64_t corrected = 0;
  uint64_t overridden_rows = 0;
};

// The row key of each record. Refuses a key that is too long to store.
absl::StatusOr<std::vector<std::string>> RowKeys(const Definition& definition,
                                                 const RecordBatch& records,
                                                 uint64_t earlier_records);

// The work on some records that needs no stored row, and so no lock.
struct PreparedRecords {
  std::vector<std::string> row_keys;
  EncodedRecords values;
};

absl::StatusOr<PreparedRecords> PrepareRecords(const Definition& definition,
                                               const RecordBatch& records,
                                               uint64_t earlier_records);

// Changes rows one at a time, and writes the full images of each change.
class RowEditor {
 public:
  // The record modes in which a change is queued: U, V and W if it came so.
  struct Modes {
    RecordMode before = RecordMode::kBefore;
    RecordMode after = RecordMode::kAfter;
    RecordMode reverse = RecordMode::kReverse;
  };

  // `rows` must outlive this.
  RowEditor(DefinitionPtr definition, Position position, WorkingRows& rows);

  void Reserve(size_t images) { changes_.images.Reserve(images); }

  // Makes this key's row the current one. `key` lasts until the next call.
  absl::Status Seek(const std::string& key) {
    return Seek(key, rows_->Get(key));
  }
  // The same for a caller who has the stored row, which is empty if there is
  // none.
  // REQUIRES: this editor has not changed the row.
  absl::Status Seek(const std::string& key, std::string_view row);

  const StoredRow& row() const { return row_; }
  // REQUIRES: the row is live.
  std::span<const Value> values() const { return values_; }
  bool Knows(size_t field) const { return decoder_.Knows(row_, field); }
  bool Equals(std::span<const Value> values) const;

  // Takes the first records for as long as they are plain inserts of keys that
  // the state has never had, and returns their number. Their images are copied
  // by column. If that is all of them, it takes `records` themselves.
  // REQUIRES: this editor has changed nothing, and no value is unchanged.
  size_t InsertFirst(RecordBatch& records, const PreparedRecords& prepared);

  // Dates the rows that are written from now on. By default, they are as new as
  // the LUW's position.
  void set_as_of(Position as_of) { as_of_ = as_of; }

  // Each ends the work on the current row. If there is nothing to change, they
  // only renew the row's date. `encoded` is the values' encoding, if the caller
  // has it.
  void Set(std::span<const Value> values, Modes modes,
           std::string_view encoded = {});
  void Remove(Modes modes);

  void CountCorrection() { ++changes_.corrected; }
  const Definition& definition() const { return *definition_; }
  // The size of the images so far.
  size_t image_bytes() const { return changes_.images.bytes(); }

  // The images have their signs as pushed: see model/rules/images.h.
  Changes Finish() &&;

 private:
  void AddNegated(RecordMode mode);
  void WriteValues(std::string_view encoded);
  void Renew();
  void Write(StoredRow row);

  DefinitionPtr definition_;
  Position position_;
  Position as_of_;
  WorkingRows* rows_;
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
