#include "client/load/tables/statements.h"

#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "fmt/format.h"

namespace deltaq::load {

std::string InsertInto(const sql::Connection& db, const Layout& layout) {
  // Without the alias, PostgreSQL could not upsert into a table "excluded".
  return fmt::format(
      "INSERT INTO {}{} ({})", db.Quote(layout.name),
      db.dialect() == sql::Dialect::kPostgres ? " AS target" : "",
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

std::string UpsertClause(const sql::Connection& db, const Layout& layout) {
  const bool postgres = db.dialect() == sql::Dialect::kPostgres;
  const std::vector<TableColumn> keys = layout.KeyColumns();
  std::vector<std::string> assignments;
  for (const TableColumn& column : layout.columns) {
    // The clause needs an assignment, even in a table that is all key.
    if (column.key && keys.size() < layout.columns.size()) {
      continue;
    }
    const std::string name = db.Quote(column.name);
    std::string value =
        postgres ? "EXCLUDED." + name : fmt::format("VALUES({})", name);
    if (column.summed) {
      value = fmt::format("COALESCE({0}{1} + {2}, {0}{1}, {2})",
                          postgres ? "target." : "", name, value);
    }
    assignments.push_back(fmt::format("{} = {}", name, value));
  }
  return postgres
             ? fmt::format("ON CONFLICT ({}) DO UPDATE SET {}",
                           ColumnList(db, keys), fmt::join(assignments, ", "))
             : fmt::format("ON DUPLICATE KEY UPDATE {}",
                           fmt::join(assignments, ", "));
}

std::string WhereKey(const sql::Connection& db,
                     const std::vector<TableColumn>& keys, size_t preceding) {
  std::vector<std::string> conditions;
  for (const TableColumn& key : keys) {
    std::string value = db.Placeholder(++preceding);
    // Not every MariaDB compares a decimal with text exactly.
    if (db.dialect() == sql::Dialect::kMariadb &&
        key.type.kind == FieldType::Kind::kDecimal) {
      value = fmt::format("CAST({} AS {})", value, SqlType(db.dialect(), key));
    }
    conditions.push_back(fmt::format("{} = {}", db.Quote(key.name), value));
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
  return db.ExecuteMany(fmt::format("DELETE FROM {} {}", db.Quote(layout.name),
                                    WhereKey(db, columns)),
                        columns.size(), values.parameters());
}

}  // namespace deltaq::load
