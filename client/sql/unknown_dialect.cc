// The dialect of any database behind ODBC that deltaq does not know by name.

#include "base/try.h"
#include "client/sql/dialect.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

class UnknownDatabase final : public Dialect {
 public:
  UnknownDatabase()
      : Dialect({.product = Product::kUnknown,
                 .session_in_utc = false,
                 .update_counts_matches = false,
                 .needs_probe = true}) {}

  std::string TypeName(const ColumnDef& column) const override {
    return NameType(column.type, {.text = "VARCHAR(4000)",
                                  .integer = "BIGINT",
                                  .real = "DOUBLE PRECISION",
                                  .boolean = "SMALLINT",
                                  .date = "DATE",
                                  .time = column.type.precision ? "VARCHAR(15)"
                                                                : "VARCHAR(8)",
                                  .timestamp = "VARCHAR(28)",
                                  .bytes = "VARBINARY(4000)"});
  }

  // The database's limit on digits is unknown.
  FieldType SumType(FieldType type) const override { return type; }

  absl::StatusOr<std::vector<ResultColumn>> ListColumns(
      Connection& db, const TableName& table) const override {
    const auto rows = db.Query(
        fmt::format("SELECT * FROM {} WHERE 1 = 0", QuoteTable(db, table)), {});
    if (IsTemporary(rows.status())) {
      return rows.status();
    }
    return rows.ok() ? (*rows)->columns() : std::vector<ResultColumn>();
  }

  // No portable query lists a table's constraints, so a column is the mark.
  absl::Status CreateTable(Connection& db,
                           const TableDef& table) const override {
    TableDef marked = table;
    marked.columns.push_back(MarkColumn());
    return db.Run(CreateStatement(db, marked, false));
  }

  // The database may report our types under other names.
  absl::StatusOr<bool> FitColumn(Connection& db, const TableName& table,
                                 const ResultColumn& actual,
                                 ColumnDef& column) const override {
    DQ_TRY(Dialect::FitColumn(db, table, actual, column).status());
    return true;
  }

 private:
  absl::Status InspectExisting(Connection& /*db*/, const TableDef& /*table*/,
                               TableInfo& info) const override {
    info.marked = FindColumn(*this, info.columns, kTableMark) != nullptr;
    return absl::OkStatus();
  }
};

}  // namespace

ColumnDef MarkColumn() {
  return {std::string(kTableMark), {.kind = FieldType::Kind::kBool}};
}

const Dialect& UnknownDialect() {
  static const UnknownDatabase dialect;
  return dialect;
}

}  // namespace deltaq::sql
