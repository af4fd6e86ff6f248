#include "client/extract/row_reader.h"

#include <xxhash.h>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::extract {

RowReader::RowReader(sql::Connection& database, std::string name,
                     SchemaPtr schema, text::SpellingOptions spelling)
    : database_(&database),
      name_(std::move(name)),
      schema_(std::move(schema)),
      spelling_(spelling),
      values_(schema_->size()) {}

ColumnReader& RowReader::AddField(size_t field,
                                  const sql::ResultColumn& column) {
  DQ_CHECK(fields_.size() == columns_.size(), "the fields' columns come first");
  fields_.push_back(field);
  return columns_.emplace_back(*database_, column, (*schema_)[field].type,
                               spelling_, (*schema_)[field].native_type);
}

size_t RowReader::AddText(const sql::ResultColumn& column) {
  columns_.emplace_back(*database_, column, FieldType{FieldType::Kind::kText},
                        spelling_);
  return columns_.size() - 1;
}

absl::Status RowReader::ForEachRow(std::string_view rest,
                                   const std::function<absl::Status()>& visit) {
  std::vector<std::string> list;
  list.reserve(columns_.size());
  for (const ColumnReader& column : columns_) {
    list.push_back(column.expression());
  }
  DQ_ASSIGN(
      const auto rows,
      database_->Query(
          fmt::format("SELECT {} FROM {}", fmt::join(list, ", "), rest), {}));
  row_ = rows.get();
  for (row_number_ = 1;; ++row_number_) {
    DQ_ASSIGN(const bool more, rows->Next());
    if (!more) {
      return absl::OkStatus();
    }
    DQ_TRY(visit());
  }
}

absl::StatusOr<std::span<const Value>> RowReader::Values() {
  for (size_t i = 0; i < fields_.size(); ++i) {
    const absl::StatusOr<Value> value = columns_[i].Read(*row_, i);
    if (!value.ok()) {
      return RowError(i, value.status());
    }
    values_[fields_[i]] = *value;
  }
  return std::span<const Value>(values_);
}

std::optional<std::string_view> RowReader::Text(size_t index) {
  return columns_[index].ReadText(*row_, index);
}

uint64_t RowReader::Hash() const {
  uint64_t hash = 0;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::optional<std::string_view> cell = row_->cell(i);
    const uint64_t kind = !cell                ? 1
                          : row_->is_blob(i)   ? 2
                          : row_->is_number(i) ? 3
                                               : 4;
    const std::string_view bytes = cell.value_or("");
    hash = XXH64(bytes.data(), bytes.size(), hash + (kind << 56));
  }
  return hash;
}

absl::Status RowReader::RowError(size_t index, const absl::Status& error) {
  std::vector<std::string> key;
  for (size_t i = 0; i < fields_.size(); ++i) {
    if ((*schema_)[fields_[i]].key) {
      key.push_back(
          fmt::format("{}={}", column(i).name, Text(i).value_or("null")));
    }
  }
  if (key.empty()) {
    key.push_back(std::to_string(row_number_));
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{}, row {}, column {}: {}", name_, fmt::join(key, " "),
                  column(index).name, MessageOf(error)));
}

}  // namespace deltaq::extract
