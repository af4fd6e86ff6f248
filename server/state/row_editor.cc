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
                     RowLookup lookup)
    : definition_(std::move(definition)),
      position_(position),
      as_of_(position),
      lookup_(std::move(lookup)),
      decoder_(definition_),
      changes_{RecordBatch(definition_->schema())} {}

void RowEditor::Reserve(size_t rows) {
  changes_.rows.reserve(rows);
  changes_.images.Reserve(rows);
}

absl::Status RowEditor::Seek(const std::string& key) {
  const auto changed = changes_.rows.find(key);
  return Seek(key,
              changed == changes_.rows.end() ? lookup_(key) : &changed->second);
}

absl::Status RowEditor::Seek(const std::string& key, const std::string* row) {
  key_ = &key;
  stored_ = row != nullptr;
  row_ = {};
  if (stored_) {
    DQ_ASSIGN(row_, StoredRow::Parse(*row));
  }
  return row_.live() ? decoder_.Decode(row_, values_) : absl::OkStatus();
}

bool RowEditor::Equals(std::span<const Value> values) const {
  return row_.live() && std::ranges::equal(values_, values, SameValue);
}

void RowEditor::Set(std::span<const Value> values, Modes modes) {
  if (Equals(values)) {
    Write(row_);
    return;
  }
  if (row_.live()) {
    AddNegated(modes.before);
  } else if (modes.after == RecordMode::kAfter) {
    modes.after = RecordMode::kNew;
  }
  changes_.images.Add(modes.after, values);
  EncodeValues(values, encoded_);
  Write({.changed = position_,
         .schema_version = definition_->version(),
         .values = encoded_});
}

void RowEditor::Remove(Modes modes) {
  if (!row_.live()) {
    Write(row_);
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

void RowEditor::Write(StoredRow row) {
  DQ_CHECK(key_ != nullptr, "a row is written once after each Seek");
  if (stored_) {
    changes_.figures.Remove(*key_, row_);
  }
  changes_.figures.Add(*key_, row);
  row.as_of = as_of_;
  changes_.rows.insert_or_assign(*std::exchange(key_, nullptr),
                                 row.Serialize());
}

Changes RowEditor::Finish() && {
  ApplyFactors(changes_.images);
  return std::move(changes_);
}

}  // namespace deltaq::server
