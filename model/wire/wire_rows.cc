#include <algorithm>
#include <numeric>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

// For each of a row's values, its field.
absl::StatusOr<std::vector<size_t>> FieldsOfRows(const v1::Rows& rows,
                                                 const Schema& schema,
                                                 const RecordPlace& place) {
  std::vector<size_t> fields(rows.fields().empty() ? schema.size() : 0);
  std::iota(fields.begin(), fields.end(), 0);
  for (const std::string& name : rows.fields()) {
    const std::optional<size_t> field = schema.Find(name);
    if (!field) {
      return RecordError(Reason::kInvalidRecord, place,
                         fmt::format("there is no field {}", Quoted(name)));
    }
    if (std::ranges::find(fields, *field) != fields.end()) {
      return RecordError(Reason::kInvalidRecord, place,
                         fmt::format("field {} is listed twice", name));
    }
    fields.push_back(*field);
  }
  return fields;
}

// What a row says about one of its values.
enum class RowValue : uint8_t { kGiven, kNull, kUnchanged };

// Sets one element of `kinds` for each of the row's values. Returns what is
// wrong with the row's shape, or nothing.
std::string ClassifyValues(const v1::Row& row, std::vector<RowValue>& kinds) {
  if (static_cast<size_t>(row.values_size()) != kinds.size()) {
    return fmt::format("the row has {} values for {} fields", row.values_size(),
                       kinds.size());
  }
  std::ranges::fill(kinds, RowValue::kGiven);
  for (const uint32_t index : row.nulls()) {
    if (index >= kinds.size() || !row.values(static_cast<int>(index)).empty()) {
      return fmt::format(
          "nulls holds {}, which is not the index of an empty value", index);
    }
    kinds[index] = RowValue::kNull;
  }
  for (const uint32_t index : row.unchanged()) {
    if (index >= kinds.size() || kinds[index] == RowValue::kNull) {
      return fmt::format(
          "unchanged holds {}, which is not the index of a value, or is also "
          "in nulls",
          index);
    }
    kinds[index] = RowValue::kUnchanged;
  }
  return {};
}

}  // namespace

v1::Row ToRow(const RecordBatch& batch, size_t record) {
  v1::Row row;
  row.set_mode(std::string(ModeName(batch.mode(record))));
  row.mutable_values()->Reserve(static_cast<int>(batch.schema().size()));
  for (size_t field = 0; field < batch.schema().size(); ++field) {
    const Value value = batch.value(record, field);
    FormatValue(batch.schema()[field].type, value, *row.add_values());
    if (IsNull(value)) {
      row.add_nulls(static_cast<uint32_t>(field));
    }
  }
  return row;
}

v1::Rows ToRows(const RecordBatch& batch) {
  v1::Rows rows;
  for (const Field& field : batch.schema().fields()) {
    rows.add_fields(field.name);
  }
  for (size_t record = 0; record < batch.size(); ++record) {
    *rows.add_rows() = ToRow(batch, record);
  }
  return rows;
}

absl::StatusOr<RecordBatch> FromRows(const v1::Rows& rows,
                                     const SchemaPtr& schema,
                                     std::string_view source,
                                     uint64_t earlier_records) {
  RecordPlace place{std::string(source), earlier_records + 1, ""};
  DQ_ASSIGN(const std::vector<size_t> fields,
            FieldsOfRows(rows, *schema, place));
  RecordBatch batch(schema);
  std::vector<Value> values(schema->size());
  std::vector<std::string> buffers(fields.size());
  std::vector<RowValue> kinds(fields.size());
  std::vector<size_t> unchanged;
  for (const v1::Row& row : rows.rows()) {
    const std::optional<RecordMode> mode = ParseMode(row.mode());
    if (!mode) {
      return RecordError(Reason::kInvalidRecord, place,
                         fmt::format("{} is not a record mode; use none, N, X, "
                                     "R, A, D, U, V or W",
                                     Quoted(row.mode())));
    }
    if (const std::string why = ClassifyValues(row, kinds); !why.empty()) {
      return RecordError(Reason::kInvalidRecord, place, why);
    }
    unchanged.clear();
    for (size_t i = 0; i < fields.size(); ++i) {
      if (kinds[i] == RowValue::kUnchanged) {
        unchanged.push_back(fields[i]);
      }
      const Field& field = (*schema)[fields[i]];
      const absl::StatusOr<Value> value =
          kinds[i] != RowValue::kGiven
              ? Value()
              : ParseValue(field.type, row.values(static_cast<int>(i)),
                           buffers[i]);
      if (!value.ok()) {
        place.field = field.name;
        return RecordError(Reason::kInvalidRecord, place,
                           MessageOf(value.status()));
      }
      values[fields[i]] = *value;
    }
    std::ranges::sort(unchanged);
    batch.AddAfterImage(values, {unchanged, row.moved()});
    // LuwCheck refuses unchanged values in any other mode.
    batch.set_mode(batch.size() - 1, *mode);
    ++place.record;
  }
  return batch;
}

}  // namespace deltaq
