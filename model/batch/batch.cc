#include "deltaq/batch.h"

#include <algorithm>
#include <cassert>
#include <functional>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/batch/column_add.h"

namespace deltaq {
namespace {

constexpr std::string_view kModeLetters = "NXRADUVW";

}  // namespace

std::string_view ModeName(RecordMode mode) {
  const size_t index = kModeLetters.find(static_cast<char>(mode));
  return index == std::string_view::npos ? "" : kModeLetters.substr(index, 1);
}

std::optional<RecordMode> ParseMode(std::string_view name) {
  if (name.empty() || name == " ") {
    return RecordMode::kAfter;
  }
  if (name.size() == 1 && kModeLetters.find(name[0]) != std::string::npos) {
    return static_cast<RecordMode>(name[0]);
  }
  return std::nullopt;
}

RecordBatch::RecordBatch(SchemaPtr schema) : schema_(std::move(schema)) {
  columns_.reserve(schema_->size());
  for (const Field& field : schema_->fields()) {
    const Column& added = columns_.emplace_back(field.type);
    fixed_bytes_ += added.layout_ == Column::Layout::kWide ? 16 : 8;
  }
}

size_t RecordBatch::bytes() const {
  size_t total = size() * fixed_bytes_;
  for (const Column& each : columns_) {
    total += each.chars_.size();
  }
  return total;
}

size_t RecordBatch::RecordBytes(size_t record) const {
  size_t total = fixed_bytes_;
  for (const Column& each : columns_) {
    if (each.layout_ == Column::Layout::kString) {
      total += each.text(record).size();
    }
  }
  return total;
}

absl::Status RecordBatch::AddText(
    RecordMode mode, std::span<const std::optional<std::string_view>> texts) {
  if (texts.size() != columns_.size()) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("the record has {} values for {} fields",
                             texts.size(), columns_.size()));
  }
  std::string buffer;
  for (size_t i = 0; i < texts.size(); ++i) {
    const Field& field = (*schema_)[i];
    const absl::StatusOr<Value> parsed =
        texts[i] ? ParseValue(field.type, *texts[i], buffer) : Value();
    if (!parsed.ok()) {
      for (Column& each : columns_) {
        each.Truncate(size());
      }
      return Error(
          Reason::kInvalidRecord,
          fmt::format("field {}: {}", field.name, MessageOf(parsed.status())));
    }
    columns_[i].Add(*parsed);
  }
  modes_.push_back(mode);
  return absl::OkStatus();
}

void RecordBatch::Add(RecordMode mode, std::span<const Value> values) {
  if (values.size() != columns_.size()) {
    AddMisfit(mode);
    return;
  }
  for (Column* column = columns_.data(); const Value& value : values) {
    (column++)->Add(value);
  }
  modes_.push_back(mode);
}

void RecordBatch::AddAfterImage(std::span<const Value> values,
                                const Unchanged& unchanged) {
  const std::span<const size_t> fields = unchanged.fields;
  if (values.size() != columns_.size() ||
      (!fields.empty() && fields.back() >= columns_.size()) ||
      std::ranges::adjacent_find(fields, std::greater_equal()) !=
          fields.end()) {
    AddMisfit(RecordMode::kAfter);
    return;
  }
  auto next = fields.begin();
  for (size_t field = 0; field < values.size(); ++field) {
    if (next == fields.end() || *next != field) {
      columns_[field].Add(values[field]);
      continue;
    }
    columns_[field].AddAbsent(unchanged.moved
                                  ? Column::Mark::kUnchangedInMovedRow
                                  : Column::Mark::kUnchanged);
    ++next;
  }
  modes_.push_back(RecordMode::kAfter);
}

void RecordBatch::Add(RecordMode mode, std::initializer_list<Cell> cells) {
  if (cells.size() != columns_.size()) {
    AddMisfit(mode);
    return;
  }
  const Field* field = schema_->fields().data();
  Column* column = columns_.data();
  for (const Cell& cell : cells) {
    (column++)->AddCell((field++)->type, cell);
  }
  modes_.push_back(mode);
}

void RecordBatch::AddMisfit(RecordMode mode) {
  for (Column& each : columns_) {
    each.AddAbsent(Column::Mark::kMisfit);
  }
  modes_.push_back(mode);
}

void RecordBatch::Append(const RecordBatch& other, size_t begin, size_t end) {
  assert(other.schema().id() == schema_->id());
  assert(&other != this && begin <= end && end <= other.size());
  modes_.insert(modes_.end(), other.modes_.begin() + begin,
                other.modes_.begin() + end);
  for (size_t i = 0; i < columns_.size(); ++i) {
    columns_[i].Append(other.columns_[i], begin, end);
  }
}

void RecordBatch::Reserve(size_t records) {
  const size_t more = records - std::min(records, size());
  modes_.reserve(records);
  for (Column& each : columns_) {
    each.words_.MakeRoom(each.layout_ == Column::Layout::kWide ? 2 * more
                                                               : more);
  }
}

void RecordBatch::Clear() {
  modes_.clear();
  for (Column& each : columns_) {
    each.Truncate(0);
  }
}

}  // namespace deltaq
