#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/sql/dialect.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

// A number in SQLite is a double, which holds this many digits exactly. Longer
// decimals are stored as text.
constexpr uint32_t kSqliteDigits = 15;

bool IsSqliteNumber(const FieldType& type) {
  return type.kind == FieldType::Kind::kDecimal && type.length <= kSqliteDigits;
}

class Sqlite final : public Dialect {
 public:
  Sqlite()
      : Dialect({.product = Product::kSqlite,
                 .transactional_ddl = true,
                 .has_schemas = false,
                 .current_time_query =
                     "SELECT strftime('%Y-%m-%d %H:%M:%f', 'now')",
                 .abort_on_conflict = " OR ABORT"}) {}

  std::string TypeName(const ColumnDef& column) const override {
    if (column.type.kind == FieldType::Kind::kDecimal &&
        !IsSqliteNumber(column.type)) {
      return "TEXT";
    }
    return NameType(column.type, {.text = "TEXT",
                                  .integer = "INT",
                                  .real = "REAL",
                                  .boolean = "BOOLEAN",
                                  .date = "DATE",
                                  .time = "TIME",
                                  .timestamp = "TIMESTAMP",
                                  .bytes = "BLOB"});
  }

  FieldType SumType(FieldType type) const override {
    if (!IsSqliteNumber(type)) {
      return Dialect::SumType(type);
    }
    type.length = kSqliteDigits;
    return type;
  }

  absl::StatusOr<Parameter> ToParameter(
      const ColumnDef& column, const Value& value,
      std::deque<std::string>& texts) const override {
    if (IsNull(value) || !IsSqliteNumber(column.type)) {
      return Dialect::ToParameter(column, value, texts);
    }
    const Int128 units = std::get<Int128>(value);
    int64_t power = 1;
    for (int i = 0; i < column.type.scale; ++i) {
      power *= 10;
    }
    if (units % power == 0) {
      return Parameter(static_cast<int64_t>(units / power));
    }
    // Both operands are exact, so the quotient is the nearest double.
    return Parameter(static_cast<double>(units) / static_cast<double>(power));
  }

  // A column declared with NOCASE or RTRIM would match another key's row.
  std::string Equals(const Connection& db, const ColumnDef& column,
                     std::string_view placeholder) const override {
    return Dialect::Equals(db, column, placeholder) + " COLLATE BINARY";
  }

  absl::StatusOr<std::vector<ResultColumn>> ListColumns(
      Connection& db, const std::string& table) const override {
    return QueryColumns(db, "SELECT name, type FROM pragma_table_xinfo(?)",
                        table);
  }

  absl::StatusOr<bool> FitColumn(Connection& db, const std::string& table,
                                 const ResultColumn& actual,
                                 ColumnDef& column) const override {
    using enum FieldType::Kind;
    const std::optional<FieldType>& has = actual.type;
    if (has && column.type.kind == kDecimal) {
      if (has->kind == kText && IsSqliteNumber(column.type)) {
        column.type.length = kWidestDecimal;
        return true;
      }
      if (has->kind == kDecimal && !IsSqliteNumber(column.type) &&
          has->scale == column.type.scale && !column.key) {
        DQ_TRY(ConvertToText(db, table, column));
        return true;
      }
    }
    return Dialect::FitColumn(db, table, actual, column);
  }

 private:
  absl::Status InspectExisting(Connection& db, const TableDef& table,
                               TableInfo& info) const override {
    DQ_ASSIGN(const auto rows,
              db.Fetch("SELECT sql FROM sqlite_master"
                       " WHERE type = 'table' AND name = ? COLLATE NOCASE",
                       {table.name}));
    const std::string definition =
        rows.empty() ? "" : absl::AsciiStrToLower(rows[0][0].value_or(""));
    const auto mentions = [&](std::string_view word) {
      return definition.find(word) != std::string::npos;
    };
    info.marked = mentions(kTableMark);
    // No pragma reports ON CONFLICT REPLACE or IGNORE. We do not use OR ABORT
    // on every table, because it also overrides the clauses in users' triggers.
    info.hides_conflicts =
        mentions("conflict") && (mentions("replace") || mentions("ignore"));
    return absl::OkStatus();
  }

  // SQLite ignores declared lengths, so there is nothing to widen.
  absl::Status AlterColumnType(Connection& /*db*/, const std::string& /*table*/,
                               const ColumnDef& /*column*/) const override {
    return absl::OkStatus();
  }

  // A numeric column would round longer decimals, and SQLite cannot change a
  // column's type. So this replaces the column.
  static absl::Status ConvertToText(Connection& db, const std::string& table,
                                    const ColumnDef& column) {
    for (const std::string_view step :
         {"ALTER TABLE {0} ADD COLUMN deltaq_widened TEXT",
          "UPDATE {0} SET deltaq_widened = printf('%.{2}f', {1})"
          " WHERE {1} IS NOT NULL",
          "ALTER TABLE {0} DROP COLUMN {1}",
          "ALTER TABLE {0} RENAME COLUMN deltaq_widened TO {1}"}) {
      DQ_TRY(db.Run(fmt::format(fmt::runtime(step), db.Quote(table),
                                db.Quote(column.name), column.type.scale)));
    }
    return absl::OkStatus();
  }
};

}  // namespace

const Dialect& SqliteDialect() {
  static const Sqlite dialect;
  return dialect;
}

}  // namespace deltaq::sql
