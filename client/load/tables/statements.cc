#include "client/load/tables/statements.h"

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "fmt/format.h"

namespace deltaq::load {

std::string InsertInto(const sql::Connection& db, const Layout& layout,
                       std::string_view modifier) {
  return fmt::format("INSERT{} INTO {} ({})", modifier,
                     QuoteTable(db, layout.name),
                     ColumnList(db, layout.columns));
}

std::string ValuesClause(const sql::Connection& db, size_t width, size_t rows) {
  std::string clause = "VALUES (";
  for (size_t i = 0; i < width * rows; ++i) {
    if (i > 0) {
      clause += i % width == 0 ? "), (" : ", ";
    }
    clause += db.Placeholder(i + 1);
  }
  return clause + ")";
}

std::string WhereKey(const sql::Connection& db,
                     const std::vector<TableColumn>& keys, size_t preceding) {
  std::vector<std::string> conditions;
  conditions.reserve(keys.size());
  for (const TableColumn& key : keys) {
    conditions.push_back(
        db.dialect().Equals(db, key, db.Placeholder(++preceding)));
  }
  return fmt::format("WHERE {}", fmt::join(conditions, " AND "));
}

absl::Status DeleteEach(sql::Connection& db, const Layout& layout,
                        const RecordBatch& keys) {
  const std::vector<TableColumn> columns = layout.KeyColumns();
  BoundValues values(db.dialect());
  for (size_t record = 0; record < keys.size(); ++record) {
    DQ_TRY(values.AddRecord(columns, keys, record));
  }
  return db.ExecuteMany(
      fmt::format("DELETE FROM {} {}", QuoteTable(db, layout.name),
                  WhereKey(db, columns)),
      columns.size(), values.parameters());
}

}  // namespace deltaq::load
