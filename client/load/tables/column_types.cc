#include "client/load/tables/column_types.h"

#include <algorithm>
#include <array>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {

std::string CanonicalValue(const FieldType& type, const Value& value) {
  // Not every database keeps the sign of a zero.
  return FormatValue(type, value == Value(0.0) ? Value(0.0) : value);
}

std::string CanonicalCell(const FieldType& type, std::string_view cell) {
  if (type.kind == FieldType::Kind::kText ||
      type.kind == FieldType::Kind::kNumc) {
    return std::string(cell);
  }
  std::string buffer;
  const absl::StatusOr<Value> value = ParseValue(type, cell, buffer);
  return value.ok() ? CanonicalValue(type, *value) : std::string(cell);
}

absl::Status BoundValues::Add(const TableColumn& column, const Value& value) {
  DQ_ASSIGN(parameters_.emplace_back(),
            dialect_.ToParameter(column, value, texts_));
  return absl::OkStatus();
}

absl::Status BoundValues::AddRecord(const std::vector<TableColumn>& columns,
                                    const RecordBatch& records, size_t record,
                                    const Origin& origin) {
  for (const TableColumn& column : columns) {
    DQ_TRY(Add(column, ValueFor(column, records, record, origin)));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::load
