#include "client/load/tables/column_changes.h"

#include <algorithm>

#include "fmt/format.h"

namespace deltaq::load {

bool HoldsField(const TableColumn& column) {
  return column.content == TableColumn::Content::kField ||
         column.content == TableColumn::Content::kSeventhDigit;
}

uint32_t FieldIdOf(const v1::SourceView& view, const TableColumn& column) {
  const int field = static_cast<int>(column.field);
  return HoldsField(column) && field < view.field_ids_size()
             ? view.field_ids(field)
             : 0;
}

std::string ColumnNamedAfter(const TableColumn& column,
                             const std::string& field) {
  return column.content == TableColumn::Content::kField
             ? field
             : std::string(kSeventhDigitPrefix) + field;
}

bool IsClearedBy(const TableDemand& demand, const Layout& layout,
                 const TableColumn& column) {
  return !KeepsPast(layout.kind) && HoldsField(column) &&
         std::ranges::count(demand.view.change().cleared_fields(),
                            (*layout.schema)[column.field].name) > 0;
}

bool WasLoadedAsAny(
    const ColumnEntry& entry,
    const google::protobuf::RepeatedPtrField<std::string>& fields) {
  return std::ranges::any_of(fields, [&](const std::string& field) {
    return entry.loaded_as == field ||
           entry.loaded_as == std::string(kSeventhDigitPrefix) + field;
  });
}

bool IsRemovedBy(const TableDemand& demand, const Layout& layout,
                 const ColumnEntry& entry) {
  const v1::SourceView& view = demand.view;
  // A column that a user has added has no type in its entry.
  if (demand.drops_old_columns &&
      (!entry.type.empty() || entry.is_seventh_digit)) {
    return true;
  }
  return !KeepsPast(layout.kind) && view.has_change() &&
         (WasLoadedAsAny(entry, view.change().removed_fields()) ||
          (entry.is_seventh_digit &&
           std::ranges::count(view.field_ids(), entry.field_id) > 0));
}

void DescribeField(const TableDemand& demand, const Layout& layout,
                   const TableColumn& column, ColumnEntry& entry) {
  entry.field_id = FieldIdOf(demand.view, column);
  entry.is_seventh_digit =
      column.content == TableColumn::Content::kSeventhDigit;
  if (column.content == TableColumn::Content::kField) {
    entry.type = (*layout.schema)[column.field].type.ToString();
    entry.native_type = (*layout.schema)[column.field].native_type;
  }
}

std::string NameWhileMoving(const ColumnEntry& entry) {
  return fmt::format("deltaq_moving_{}", entry.number);
}

absl::Status ColumnObstacle(const absl::Status& status, std::string_view verb,
                            const sql::TableName& table,
                            const std::string& column) {
  return sql::Explained(
      status,
      fmt::format("cannot {} column {} of table {}", verb, column, table),
      "Drop or change what is in the way, and load again");
}

}  // namespace deltaq::load
