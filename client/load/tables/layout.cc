#include "client/load/tables/layout.h"

#include <algorithm>

#include "base/try.h"
#include "client/sql/table_limits.h"
#include "client/sql/value_checks.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::load {
namespace {

absl::Status CheckIdentifier(std::string_view what, std::string_view name) {
  if (name.empty() || name.size() > kLongestNameBytes) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the {} name '{}' must have 1 to {} bytes", what,
                             name, kLongestNameBytes));
  }
  return absl::OkStatus();
}

absl::Status ReservedColumn(const Layout& layout, std::string_view column) {
  return Error(Reason::kInvalidArgument,
               fmt::format("table {} needs the column {} for the loader: "
                           "leave that field out with subscribe --fields",
                           layout.name, column));
}

std::vector<TableColumn> LoaderColumns(const sql::Dialect& dialect,
                                       TargetKind kind, const Schema& schema) {
  using enum TableColumn::Content;
  constexpr FieldType kInteger{.kind = FieldType::Kind::kInt};
  std::vector<TableColumn> own;
  for (size_t i = 0; i < schema.size() && dialect.traits().native_timestamps;
       ++i) {
    if (schema[i].type.kind == FieldType::Kind::kTimestamp &&
        TicksPerStep(schema[i].type) == 1) {
      own.push_back({{std::string(kSeventhDigitPrefix) + schema[i].name,
                      kInteger, HasKey(kind) && schema[i].key},
                     kSeventhDigit,
                     i});
    }
  }
  if (!HasKey(kind)) {
    own.push_back({{"deltaq_request", kInteger}, kRequest});
  }
  if (kind == TargetKind::kPsa) {
    own.push_back({{"deltaq_record", kInteger}, kRecordNumber});
    own.push_back({{"RECORDMODE", {FieldType::Kind::kText, 1}}, kRecordMode});
  }
  return own;
}

absl::Status FitToDatabase(const sql::Dialect& dialect, Layout& layout) {
  sql::TableDef table = layout.Definition();
  DQ_TRY(FitToTableLimits(dialect, table));
  for (size_t i = 0; i < table.columns.size(); ++i) {
    layout.columns[i].type = table.columns[i].type;
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<TableColumn> Layout::KeyColumns() const {
  std::vector<TableColumn> keys = columns;
  std::erase_if(keys, [](const TableColumn& column) { return !column.key; });
  return keys;
}

sql::TableDef Layout::Definition() const {
  return {name, {columns.begin(), columns.end()}, owner};
}

std::string KeyNames(const Layout& layout) {
  std::string names;
  for (const TableColumn& column : layout.KeyColumns()) {
    names += (names.empty() ? "" : ",") + column.name;
  }
  return names;
}

std::string StoredKind(const Layout& layout) {
  return fmt::format("{}{}{}", KindName(layout.kind),
                     layout.variant.empty() ? "" : "+", layout.variant);
}

std::string_view KindWithoutVariant(std::string_view stored_kind) {
  return stored_kind.substr(0, stored_kind.find('+'));
}

absl::StatusOr<Layout> LayoutOf(const sql::Dialect& dialect,
                                sql::TableName name, TargetKind kind,
                                SchemaPtr schema) {
  DQ_TRY(CheckIdentifier("table", name.table));
  if (!name.schema.empty()) {
    DQ_TRY(CheckIdentifier("schema", name.schema));
  }
  Layout layout{std::move(name), kind, std::move(schema)};
  for (const Field& field : layout.schema->fields()) {
    const bool summed = kind == TargetKind::kDsoSum && field.key_figure;
    layout.columns.push_back(
        {{.name = field.name,
          .type = summed ? dialect.SumType(field.type) : field.type,
          .key = HasKey(kind) && field.key,
          .summed = summed},
         TableColumn::Content::kField,
         layout.columns.size()});
  }
  if (dialect.traits().needs_probe && layout.schema->Find(sql::kTableMark)) {
    return ReservedColumn(layout, sql::kTableMark);
  }
  for (TableColumn& column : LoaderColumns(dialect, kind, *layout.schema)) {
    DQ_TRY(CheckIdentifier("column", column.name));
    if (layout.schema->Find(column.name)) {
      return ReservedColumn(layout, column.name);
    }
    layout.columns.push_back(std::move(column));
  }
  DQ_TRY(FitToDatabase(dialect, layout));
  return layout;
}

absl::Status UseNativeTypes(sql::NativeTypes& types, Layout& layout) {
  for (size_t i = 0; i < layout.schema->size(); ++i) {
    const Field& field = (*layout.schema)[i];
    // Sums, differences and reversed signs can exceed the source's type.
    if (!field.key_figure || layout.kind == TargetKind::kDso ||
        layout.kind == TargetKind::kHistory) {
      DQ_ASSIGN(layout.columns[i].native_type,
                types.Resolve(layout.columns[i], field.native_type));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRecords(sql::Connection& db, const Layout& layout,
                          const RecordBatch& records, bool only_keys) {
  for (size_t i = 0; i < layout.schema->size(); ++i) {
    if (only_keys && !layout.columns[i].key) {
      continue;
    }
    const absl::Status status =
        sql::CheckValues(db, layout.columns[i], records.column(i));
    if (ReasonOf(status) == Reason::kUnsupported) {
      return Error(Reason::kUnsupported,
                   fmt::format("table {}: {}", layout.name, MessageOf(status)));
    }
    DQ_TRY(status);
  }
  return absl::OkStatus();
}

bool ChecksInDatabase(const sql::Dialect& dialect, const Layout& layout,
                      const RecordBatch& records) {
  for (size_t i = 0; i < layout.schema->size(); ++i) {
    if (sql::ChecksInDatabase(dialect, layout.columns[i], records.column(i))) {
      return true;
    }
  }
  return false;
}

Value ValueFor(const TableColumn& column, const RecordBatch& records,
               size_t record, const Origin& origin) {
  using enum TableColumn::Content;
  switch (column.content) {
    case kField:
      return records.value(record, column.field);
    case kSeventhDigit: {
      const Value time = records.value(record, column.field);
      return IsNull(time)
                 ? time
                 : sql::SeventhDigit(records.schema()[column.field].type, time);
    }
    case kRequest:
      return Int128{Number(origin.request)};
    case kRecordNumber:
      return Int128{origin.preceding + record + 1};
    case kRecordMode:
      return ModeName(records.mode(record));
  }
  return Null{};
}

}  // namespace deltaq::load
