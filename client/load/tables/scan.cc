#include "client/load/tables/scan.h"

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/sql/native_types.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

// Completes a timestamp of six decimals.
void AddSeventhDigit(const FieldType& type,
                     std::optional<std::string_view> digit,
                     std::optional<std::string>& timestamp) {
  if (!timestamp || digit == "0") {
    return;
  }
  std::string buffer;
  const auto value = ParseValue(type, *timestamp, buffer);
  if (value.ok() && !IsNull(*value) && digit && digit->size() == 1) {
    timestamp =
        FormatValue(type, std::get<Int128>(*value) + ((*digit)[0] - '0'));
  } else {
    *timestamp += fmt::format(" and {} x 100 ns", digit.value_or("null"));
  }
}

void ReadRow(const Layout& layout, const sql::Rows& rows, CanonicalRow& row) {
  for (size_t i = 0; i < layout.columns.size(); ++i) {
    const TableColumn& column = layout.columns[i];
    const std::optional<std::string_view> cell = rows.cell(i);
    if (column.content == TableColumn::Content::kSeventhDigit) {
      AddSeventhDigit(layout.columns[column.field].type, cell,
                      row[column.field]);
    } else if (cell && !column.native_type.empty()) {
      row[i] = CanonicalCell(column.type, sql::NativeCell(column, *cell));
    } else if (column.content == TableColumn::Content::kField) {
      row[i] = cell ? std::optional(CanonicalCell(column.type, *cell))
                    : std::nullopt;
    }
  }
}

}  // namespace

std::string PackCells(const CanonicalRow& row,
                      const std::vector<size_t>& fields) {
  std::string packed;
  for (const size_t field : fields) {
    if (row[field]) {
      packed.append(std::to_string(row[field]->size()))
          .append(":")
          .append(*row[field]);
    } else {
      packed += '-';
    }
  }
  return packed;
}

absl::Status ScanTable(sql::Connection& db, const Layout& layout,
                       const RowVisitor& visit) {
  std::vector<std::string> selected;
  selected.reserve(layout.columns.size());
  for (const TableColumn& column : layout.columns) {
    selected.push_back(db.dialect().SelectExactly(db, column));
  }
  DQ_ASSIGN(const auto rows,
            db.Query(fmt::format("SELECT {} FROM {}", fmt::join(selected, ", "),
                                 QuoteTable(db, layout.name)),
                     {}));
  CanonicalRow row(layout.schema->size());
  while (true) {
    DQ_ASSIGN(const bool found, rows->Next());
    if (!found) {
      return absl::OkStatus();
    }
    ReadRow(layout, *rows, row);
    DQ_TRY(visit(row));
  }
}

}  // namespace deltaq::load
