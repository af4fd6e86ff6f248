#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "client/sql/dialect.h"
#include "client/sql/sqlite_numbers.h"
#include "client/sql/sqlite_rebuild.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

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
    if (IsTextInSqlite(column.type)) {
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
      Connection& db, const TableName& table) const override {
    return QueryColumns(db, "SELECT name, type FROM pragma_table_xinfo(?)",
                        table.table);
  }

  // A transaction has locked the whole file already.
  absl::StatusOr<std::optional<std::string>> LockTable(
      Connection& db, const TableName& /*table*/) const override {
    DQ_ASSIGN(const auto rows, db.Fetch("PRAGMA schema_version"));
    return rows.at(0).at(0);
  }

  // A consistent read sees the tables' definitions as they were, too.
  absl::StatusOr<std::string> DescribeStorage(
      Connection& /*db*/, const TableName& /*table*/) const override {
    return "";
  }

  absl::StatusOr<bool> FitColumn(Connection& db, const TableName& table,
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
          has->scale == column.type.scale) {
        DQ_TRY(ConvertColumn(db, table, actual, column));
        return true;
      }
    }
    return Dialect::FitColumn(db, table, actual, column);
  }

  absl::Status UseSchema(Connection& /*db*/,
                         const std::string& /*schema*/) const override {
    return Error(
        Reason::kInvalidArgument,
        "SQLite has no schemas. Leave out --schema, or name another file");
  }

  absl::Status DropColumn(Connection& db, const TableName& table,
                          const std::string& column) const override {
    DQ_ASSIGN(const auto indexes,
              db.Fetch("SELECT DISTINCT l.name FROM pragma_index_list(?) l, "
                       "pragma_index_info(l.name) i WHERE l.origin = 'c' AND "
                       "i.name = ?",
                       {table.table, column}));
    for (const Connection::Row& index : indexes) {
      DQ_TRY(db.Run("DROP INDEX " + db.Quote(*index[0])));
    }
    return Dialect::DropColumn(db, table, column);
  }

  // The new column's affinity converts all values but those of long decimals.
  absl::Status ConvertColumn(Connection& db, const TableName& table,
                             const ResultColumn& actual,
                             const ColumnDef& column) const override {
    using enum FieldType::Kind;
    const std::string name = db.Quote(column.name);
    const bool as_text = IsTextInSqlite(column.type);
    DQ_TRY(RebuildWithType(
        db, table.table, column.name, TypeName(column),
        as_text ? DecimalAsText(name, actual, column.type.scale) : name));
    if (column.type.kind != kInt) {
      return absl::OkStatus();
    }
    // A sum may have outgrown its field.
    DQ_ASSIGN(const auto rounded,
              db.Fetch(fmt::format(
                  "SELECT 1 FROM {} WHERE typeof({}) = 'real' LIMIT 1",
                  QuoteTable(db, table), name)));
    return rounded.empty()
               ? absl::OkStatus()
               : Error(Reason::kLimitExceeded,
                       "it has a value that is too large for an int");
  }

  absl::Status ReplaceKey(Connection& db, const TableName& table,
                          const std::vector<ColumnDef>& key) const override {
    std::vector<std::string> names(key.size());
    std::ranges::transform(key, names.begin(), &ColumnDef::name);
    return RebuildWithKey(db, table.table, names);
  }

 private:
  absl::Status InspectExisting(Connection& db, const TableDef& table,
                               TableInfo& info) const override {
    DQ_ASSIGN(std::string definition, db.FindCreateStatement(table.name.table));
    absl::AsciiStrToLower(&definition);
    const auto mentions = [&](std::string_view word) {
      return definition.find(word) != std::string::npos;
    };
    info.marked = mentions(kTableMark);
    // No pragma reports ON CONFLICT REPLACE or IGNORE. We do not use OR ABORT
    // on every table, because it also overrides the clauses in users' triggers.
    info.hides_conflicts =
        mentions("conflict") && (mentions("replace") || mentions("ignore"));
    DQ_ASSIGN(const auto keys,
              db.Fetch("SELECT 1 FROM pragma_table_info(?) WHERE pk UNION ALL "
                       "SELECT 1 FROM pragma_index_list(?) WHERE \"unique\"",
                       {table.name.table, table.name.table}));
    info.lacks_key = keys.empty() && !info.hides_conflicts;
    return absl::OkStatus();
  }

  // SQLite ignores declared lengths, so there is nothing to widen.
  absl::Status AlterColumnType(Connection& /*db*/, const TableName& /*table*/,
                               const ColumnDef& /*column*/) const override {
    return absl::OkStatus();
  }

  // Returns an expression that spells the column's numbers with `scale` places.
  static std::string DecimalAsText(const std::string& name,
                                   const ResultColumn& actual, int scale) {
    const std::string text =
        actual.type && actual.type->kind == FieldType::Kind::kDecimal
            ? fmt::format("printf('%.{}f', {})", actual.type->scale, name)
            : fmt::format("CAST({} AS TEXT)", name);
    return fmt::format(
        "CASE WHEN {0} IS NULL THEN NULL WHEN {2} = 0 THEN {1}"
        " WHEN instr({1}, '.') = 0 THEN {1} || '.{3}'"
        " ELSE substr({1} || '{3}', 1, instr({1}, '.') + {2}) END",
        name, text, scale, std::string(scale, '0'));
  }
};

}  // namespace

const Dialect& SqliteDialect() {
  static const Sqlite dialect;
  return dialect;
}

}  // namespace deltaq::sql
