#include "client/load/transform/error_stack.h"

#include <xxhash.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/try.h"
#include "base/utf8.h"
#include "client/load/tables/column_types.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/wire/wire.h"

namespace deltaq::load {
namespace {

// An id is a row's hash, a hyphen and the number of its copy. That is a
// permanent format.
constexpr size_t kHashDigits = 32;
constexpr uint32_t kLongestId = 64;
constexpr size_t kOwnColumns = 2;
constexpr size_t kLongestCellBytes = 2000;

// The errors table must hold a row that was too large for the other table.
std::string Shortened(std::string_view text) {
  const std::string_view kept = utf8::Truncate(text, kLongestCellBytes);
  return std::string(kept) + (kept.size() < text.size() ? "..." : "");
}

std::string IdOf(const std::string& hash, uint64_t copy) {
  return fmt::format("{}-{}", hash, copy);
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
  DQ_TRY(target.Scan(stack.view_.source(), [&stack](const CanonicalRow& row) {
    const std::string id = row[0].value_or("");
    const std::string hash = id.substr(0, kHashDigits);
    uint64_t copy = 0;
    if (id.size() > kHashDigits &&
        absl::SimpleAtoi(id.substr(kHashDigits + 1), &copy)) {
      stack.SetCopies(hash, std::max(copy, stack.CopiesOf(hash)));
    }
    return absl::OkStatus();
  }));
  return stack;
}

// A cube adds up rows whether or not their keys are unique.
bool ErrorStack::knows_rows_by_key() const {
  return mapping_->kind != TargetKind::kCube &&
         mapping_->source_view.whole_key();
}

std::string ErrorStack::HashOf(const RecordBatch& records,
                               size_t record) const {
  std::string bytes;
  if (knows_rows_by_key()) {
    AppendKey(records, record, bytes);
  } else {
    // A field that is added later is null in the row, and leaves its hash
    // alone.
    for (const size_t field : mapping_->used_fields) {
      if (const Value value = TrueValue(records, record, field);
          !IsNull(value)) {
        const Field& named = records.schema()[field];
        const std::string text = CanonicalValue(named.type, value);
        bytes += fmt::format("{}={}:{}", named.name, text.size(), text);
      }
    }
  }
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

uint64_t ErrorStack::CopiesOf(const std::string& hash) const {
  const auto found = copies_by_hash_.find(hash);
  return found == copies_by_hash_.end() ? 0 : found->second;
}

void ErrorStack::SetCopies(const std::string& hash, uint64_t copies) {
  size_ = size_ - CopiesOf(hash) + copies;
  if (copies == 0) {
    copies_by_hash_.erase(hash);
  } else {
    copies_by_hash_[hash] = copies;
  }
}

void ErrorStack::Put(const RecordBatch& records, size_t record,
                     std::string_view reason) {
  const std::string hash = HashOf(records, record);
  undo_.emplace_back(hash, CopiesOf(hash));
  const uint64_t copy = knows_rows_by_key() ? 1 : CopiesOf(hash) + 1;
  SetCopies(hash, copy);

  std::vector<std::string> texts(changes_.schema().size());
  std::vector<Value> row(texts.size());
  row[0] = texts[0] = IdOf(hash, copy);
  row[1] = texts[1] = Shortened(reason);
  for (size_t i = kOwnColumns; i < row.size(); ++i) {
    const size_t field = i - kOwnColumns;
    if (const Value value = records.value(record, field); !IsNull(value)) {
      row[i] = texts[i] =
          Shortened(FormatValue(records.schema()[field].type, value));
    }
  }
  changes_.Add(RecordMode::kAfter, row);
}

bool ErrorStack::Remove(const RecordBatch& records, size_t record) {
  if (size_ == 0) {
    return false;
  }
  const std::string hash = HashOf(records, record);
  const uint64_t copies = CopiesOf(hash);
  if (copies == 0) {
    return false;
  }
  undo_.emplace_back(hash, copies);
  SetCopies(hash, copies - 1);
  const std::string id = IdOf(hash, copies);
  std::vector<Value> row(changes_.schema().size());
  row[0] = id;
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
    SetCopies(undo_.back().first, undo_.back().second);
  }
  changes_.Clear();
}

}  // namespace deltaq::load
