#include "server/state/row_editor.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/rules/images.h"
#include "model/types/arithmetic.h"

namespace deltaq::server {
namespace {

// Leaves room for the prefixes and the record number of a staged row.
constexpr size_t kMaxRecordKeyBytes = 2000;
static_assert(kMaxRecordKeyBytes + 24 <= storage::kMaxKeyBytes);

void NegateFigures(const Schema& schema, std::vector<Value>& values) {
  for (const size_t field : schema.key_figures()) {
    values[field] = Negate(values[field]);
  }
}

}  // namespace

absl::StatusOr<std::vector<std::string>> RowKeys(const Definition& definition,
                                                 const RecordBatch& records,
                                                 uint64_t earlier_records) {
  const std::string prefix = keys::RowPrefix(definition.id);
  std::vector<std::string> row_keys(records.size(), prefix);
  for (size_t i = 0; i < records.size(); ++i) {
    AppendKey(records, i, row_keys[i]);
    if (row_keys[i].size() > prefix.size() + kMaxRecordKeyBytes) {
      return RecordError(
          Reason::kLimitExceeded, {definition.name(), earlier_records + i + 1},
          fmt::format("with state, a key may have at most {} bytes",
                      kMaxRecordKeyBytes));
    }
  }
  return row_keys;
}

absl::StatusOr<PreparedRecords> PrepareRecords(const Definition& definition,
                                               const RecordBatch& records,
                                               uint64_t earlier_records) {
  DQ_ASSIGN(auto row_keys, RowKeys(definition, records, earlier_records));
  return PreparedRecords{std::move(row_keys), EncodedRecords(records)};
}

void ReadRecord(const RecordBatch& records, size_t record, bool negate,
                std::vector<Value>& values) {
  values.resize(records.schema().size());
  for (size_t field = 0; field < values.size(); ++field) {
    values[field] = records.value(record, field);
  }
  if (negate) {
    NegateFigures(records.schema(), values);
  }
}

RowEditor::RowEditor(DefinitionPtr definition, Position position,
                     WorkingRows& rows)
    : definition_(std::move(definition)),
      position_(position),
      as_of_(position),
      rows_(&rows),
      decoder_(definition_),
      changes_{RecordBatch(definition_->schema())} {}

absl::Status RowEditor::Seek(const std::string& key, std::string_view row) {
  key_ = &key;
  stored_ = !row.empty();
  row_ = {};
  if (stored_) {
    DQ_ASSIGN(row_, StoredRow::Parse(row));
  }
  return row_.live() ? decoder_.Decode(row_, values_) : absl::OkStatus();
}

size_t RowEditor::InsertFirst(RecordBatch& records,
                              const PreparedRecords& prepared) {
  size_t count = 0;
  for (; count < records.size(); ++count) {
    const RecordMode mode = records.mode(count);
    if ((mode != RecordMode::kAfter && mode != RecordMode::kNew) ||
        !rows_->Get(prepared.row_keys[count]).empty()) {
      break;
    }
    records.set_mode(count, RecordMode::kNew);
    key_ = &prepared.row_keys[count];
    WriteValues(prepared.values[count]);
  }
  changes_.only_inserts = count == records.size();
  if (changes_.only_inserts) {
    std::swap(changes_.images, records);
  } else {
    changes_.images.Append(records, 0, count);
  }
  return count;
}

bool RowEditor::Equals(std::span<const Value> values) const {
  return row_.live() && std::ranges::equal(values_, values, SameValue);
}

void RowEditor::Set(std::span<const Value> values, Modes modes,
                    std::string_view encoded) {
  if (Equals(values)) {
    Renew();
    return;
  }
  if (row_.live()) {
    AddNegated(modes.before);
  } else if (modes.after == RecordMode::kAfter) {
    modes.after = RecordMode::kNew;
  }
  changes_.images.Add(modes.after, values);
  if (encoded.empty()) {
    EncodeValues(values, encoded_);
    encoded = encoded_;
  }
  WriteValues(encoded);
}

void RowEditor::WriteValues(std::string_view encoded) {
  Write({.changed = position_,
         .schema_version = definition_->version(),
         .values = encoded});
}

void RowEditor::Remove(Modes modes) {
  if (!row_.live()) {
    Renew();
    return;
  }
  AddNegated(modes.reverse);
  Write({.changed = position_});
}

void RowEditor::AddNegated(RecordMode mode) {
  negated_ = values_;
  NegateFigures(*definition_->schema(), negated_);
  changes_.images.Add(mode, negated_);
}

void RowEditor::Renew() {
  // Short records could otherwise copy a large row again and again.
  if (!stored_ || row_.as_of != as_of_) {
    Write(row_);
  }
}

void RowEditor::Write(StoredRow row) {
  DQ_CHECK(key_ != nullptr, "a row is written once after each Seek");
  const std::string& key = *std::exchange(key_, nullptr);
  if (stored_) {
    changes_.figures.Remove(key, row_);
  }
  changes_.figures.Add(key, row);
  row.as_of = as_of_;
  rows_->Put(key, row);
}

Changes RowEditor::Finish() && {
  ApplyFactors(changes_.images);
  return std::move(changes_);
}

}  // namespace deltaq::server
