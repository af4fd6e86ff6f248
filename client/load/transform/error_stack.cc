#include "client/load/transform/error_stack.h"

#include <xxhash.h>

#include "base/try.h"
#include "base/utf8.h"
#include "client/load/tables/column_types.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::load {
namespace {

constexpr uint32_t kLongestId = 64;
constexpr size_t kOwnColumns = 2;
constexpr size_t kLongestCellBytes = 2000;

std::string HashOfText(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// The errors table must hold a row that was too large for the other table. Rows
// are known by these cells, so their form is permanent.
std::string Shortened(std::string_view text) {
  const std::string_view kept = utf8::Truncate(text, kLongestCellBytes);
  return kept.size() == text.size()
             ? std::string(text)
             : fmt::format("{}... ({})", kept, HashOfText(text));
}

std::optional<std::string> CellOf(const RecordBatch& records, size_t record,
                                  size_t field) {
  const Value value = TrueValue(records, record, field);
  if (IsNull(value)) {
    return std::nullopt;
  }
  return Shortened(CanonicalValue(records.schema()[field].type, value));
}

}  // namespace

std::string ErrorsViewName(const std::string& source) {
  return source + " errors";
}

v1::SourceView ErrorsViewOf(const Mapping& mapping) {
  const v1::SourceView& source = mapping.source_view;
  v1::SourceView view;
  view.set_source(ErrorsViewName(source.source()));
  view.set_whole_key(true);
  if (source.has_change()) {
    *view.mutable_change() = source.change();
  }
  const auto add = [&view](const Field& field, uint32_t id) {
    *view.add_fields() = ToWire(field);
    view.add_field_ids(id);
  };
  constexpr FieldType kText{FieldType::Kind::kText};
  add({.name = "deltaq_id", .type = {kText.kind, kLongestId}, .key = true},
      IdOfColumn("deltaq_id"));
  add({"deltaq_reason", kText}, IdOfColumn("deltaq_reason"));
  for (int i = 0; i < source.fields_size(); ++i) {
    add({source.fields(i).name(), kText},
        i < source.field_ids_size() ? source.field_ids(i) : 0);
  }
  return view;
}

absl::StatusOr<ErrorStack> ErrorStack::Read(SqlTarget& target,
                                            const Mapping& mapping) {
  v1::SourceView view = ErrorsViewOf(mapping);
  DQ_ASSIGN(SchemaPtr schema, SchemaOf(view));
  ErrorStack stack(mapping, std::move(view), std::move(schema));
  const Schema& fields = *mapping.source_schema;
  CanonicalRow cells(fields.size());
  DQ_TRY(target.Scan(stack.view_.source(), [&](const CanonicalRow& row) {
    for (const size_t field : stack.IdentifyingFields()) {
      cells[field] = row[kOwnColumns + field];
      if (cells[field]) {
        // The field may have gained decimal places since.
        cells[field] = CanonicalCell(fields[field].type, *cells[field]);
      }
    }
    stack.Add(stack.HashOf(cells), row[0].value_or(""));
    return absl::OkStatus();
  }));
  return stack;
}

// A cube adds up rows whether or not their keys are unique.
bool ErrorStack::knows_rows_by_key() const {
  return mapping_->kind != TargetKind::kCube &&
         mapping_->source_view.whole_key();
}

const std::vector<size_t>& ErrorStack::IdentifyingFields() const {
  return knows_rows_by_key() ? mapping_->source_schema->keys()
                             : mapping_->used_fields;
}

std::string ErrorStack::HashOf(const CanonicalRow& cells) const {
  return HashOfText(PackCells(cells, IdentifyingFields()));
}

std::string ErrorStack::HashOf(const RecordBatch& records,
                               size_t record) const {
  CanonicalRow cells(mapping_->source_schema->size());
  for (const size_t field : IdentifyingFields()) {
    cells[field] = CellOf(records, record, field);
  }
  return HashOf(cells);
}

void ErrorStack::Add(const std::string& hash, const std::string& id) {
  ids_by_hash_[hash].push_back(id);
  ids_.insert(id);
}

std::string ErrorStack::RemoveLast(const std::string& hash) {
  std::vector<std::string>& ids = ids_by_hash_.at(hash);
  std::string id = std::move(ids.back());
  ids.pop_back();
  if (ids.empty()) {
    ids_by_hash_.erase(hash);
  }
  ids_.erase(id);
  return id;
}

void ErrorStack::Put(const RecordBatch& records, size_t record,
                     std::string_view reason) {
  if (knows_rows_by_key()) {
    Remove(records, record);
  }
  const std::string hash = HashOf(records, record);
  std::string id;
  for (size_t number = ids_by_hash_[hash].size() + 1;
       id.empty() || ids_.contains(id); ++number) {
    id = fmt::format("{}-{}", hash, number);
  }
  Add(hash, id);
  undo_.push_back({hash, id, /*was_put=*/true});

  CanonicalRow cells = {id, Shortened(reason)};
  for (size_t field = 0; field < mapping_->source_schema->size(); ++field) {
    cells.push_back(CellOf(records, record, field));
  }
  std::vector<Value> row(cells.size());
  for (size_t i = 0; i < row.size(); ++i) {
    row[i] = cells[i] ? Value(*cells[i]) : Value();
  }
  changes_.Add(RecordMode::kAfter, row);
}

bool ErrorStack::Remove(const RecordBatch& records, size_t record) {
  if (ids_.empty()) {
    return false;
  }
  const std::string hash = HashOf(records, record);
  if (!ids_by_hash_.contains(hash)) {
    return false;
  }
  undo_.push_back({hash, RemoveLast(hash)});
  std::vector<Value> row(changes_.schema().size());
  row[0] = undo_.back().id;
  changes_.Add(RecordMode::kDelete, row);
  return true;
}

absl::Status ErrorStack::Write(SqlTarget& target) const {
  return changes_.empty() ? absl::OkStatus()
                          : target.TakeRecords(view_, changes_);
}

void ErrorStack::Keep() {
  undo_.clear();
  changes_.Clear();
}

void ErrorStack::Undo() {
  for (; !undo_.empty(); undo_.pop_back()) {
    const Step& step = undo_.back();
    if (step.was_put) {
      RemoveLast(step.hash);
    } else {
      Add(step.hash, step.id);
    }
  }
  changes_.Clear();
}

}  // namespace deltaq::load
