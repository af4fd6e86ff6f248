#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/try.h"
#include "base/utf8.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

// MariaDB needs a length on each key column, and it limits the sum of the
// lengths in a row. Keys without a length get this one, and longer columns
// outside the key become LONGTEXT.
constexpr uint32_t kMariadbLength = 255;

// The usual collations ignore case, accents and trailing spaces, so they would
// treat different keys as one.
constexpr std::string_view kMariadbCollation = "utf8mb4_nopad_bin";

bool IsMariadbText(const FieldType& type) {
  return type.kind == FieldType::Kind::kText ||
         type.kind == FieldType::Kind::kNumc;
}

// Returns the column as it takes the least room in a row. InnoDB can move a
// value of over 40 bytes out of its row, but not from a short VARCHAR.
ColumnDef WithLeastRoomInRow(ColumnDef column) {
  constexpr uint32_t kLongestAlwaysInRow = 10;
  if (IsMariadbText(column.type) && !column.key &&
      column.type.length > kLongestAlwaysInRow) {
    column.type.length = 0;
  }
  return column;
}

// Even in strict mode, MariaDB would cut off trailing spaces. A key's length
// can be less than its field's: see FitToTableLimits.
absl::Status CheckKeyLength(const ColumnDef& column, const Value& value) {
  const auto* text = std::get_if<std::string_view>(&value);
  const uint32_t length = column.type.length;
  if (!column.key || text == nullptr || length == 0 ||
      !IsMariadbText(column.type) || text->size() <= length ||
      utf8::CountCharacters(*text) <= length) {
    return absl::OkStatus();
  }
  return Error(
      Reason::kLimitExceeded,
      fmt::format("the key column {} holds {} characters, its share of "
                  "MariaDB's index, but a value has {}. Give the other "
                  "key fields short types, such as text(40)",
                  column.name, length, utf8::CountCharacters(*text)));
}

class Mariadb final : public Dialect {
 public:
  Mariadb()
      : Dialect({.product = Product::kMariadb,
                 .savepoints_release_locks = true,
                 .native_timestamps = true,
                 .has_upsert = true,
                 .current_time_query = "SELECT UTC_TIMESTAMP(6)",
                 .update_counts_matches = false,
                 // The driver streams results from version 3.1.17 on.
                 .odbc = {.options = ";CHARSET=utf8mb4;NO_CACHE=1;FORWARDONLY="
                                     "1;AUTO_RECONNECT=0",
                          .wide_text = false,
                          .repeatable_read_is_snapshot = true}}) {}

  // Strict mode refuses the values that MariaDB would otherwise cut or clamp.
  // InnoDB's own strict mode refuses a table if any row could be too large.
  // Without it, only a row that is too large is refused.
  absl::Status SetUpSession(Connection& db) const override {
    return db.Run(
        "SET time_zone = '+00:00', sql_mode = CONCAT("
        "REPLACE(@@sql_mode, 'EMPTY_STRING_IS_NULL', ''),"
        " ',STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION')"
        " /*M! , innodb_strict_mode = OFF */");
  }

  absl::StatusOr<std::optional<StatementLimit>> FindStatementLimit(
      Connection& db) const override {
    DQ_ASSIGN(const auto rows, db.Fetch("SELECT @@max_allowed_packet"));
    StatementLimit limit{.setting = "max_allowed_packet"};
    if (rows.empty() ||
        !absl::SimpleAtoi(rows[0][0].value_or(""), &limit.bytes)) {
      return std::nullopt;
    }
    return limit;
  }

  std::string TypeName(const ColumnDef& column) const override {
    if (!column.native_type.empty()) {
      return column.native_type;
    }
    FieldType type = column.type;
    if (column.key && type.kind == FieldType::Kind::kBytes) {
      return fmt::format("VARBINARY({})", kMariadbLength);
    }
    if (IsMariadbText(type) && column.key && type.length == 0) {
      type.length = kMariadbLength;
    } else if (!column.key && type.length > kMariadbLength) {
      type.length = 0;
    }
    return NameType(type, {.text = "LONGTEXT",
                           .integer = "BIGINT",
                           .real = "DOUBLE",
                           .boolean = "TINYINT(1)",
                           .date = "DATE",
                           .time = type.precision ? "TIME(6)" : "TIME",
                           .timestamp = "DATETIME(6)",
                           .bytes = "LONGBLOB"});
  }

  absl::StatusOr<Parameter> ToParameter(
      const ColumnDef& column, const Value& value,
      std::deque<std::string>& texts) const override {
    // Even in strict mode, MariaDB would cut off trailing spaces.
    const auto* text = std::get_if<std::string_view>(&value);
    if (column.key && column.type.length == 0 && text != nullptr &&
        text->size() > kMariadbLength) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("the key column {} holds {} bytes in MariaDB, "
                               "but a value has {}",
                               column.name, kMariadbLength, text->size()));
    }
    DQ_TRY(CheckKeyLength(column, value));
    return Dialect::ToParameter(column, value, texts);
  }

  // ODBC drivers convert most types, but they leave text alone.
  std::string SelectExactly(const Connection& db,
                            const ColumnDef& column) const override {
    const std::string name = db.Quote(column.name);
    // As text, a FLOAT has only six digits, and a BIT is bytes.
    if (column.native_type == "float" ||
        column.native_type.starts_with("bit")) {
      return fmt::format("CAST({} + {} AS CHAR)", name,
                         column.native_type == "float" ? "0e0" : "0");
    }
    return column.type.kind == FieldType::Kind::kBytes
               ? name
               : fmt::format("CAST({} AS CHAR)", name);
  }

  // Some versions compare a decimal with text as floating-point numbers.
  std::string Equals(const Connection& db, const ColumnDef& column,
                     std::string_view placeholder) const override {
    if (column.native_type.starts_with("bigint")) {
      return Dialect::Equals(
          db, column, fmt::format("CAST({} AS DECIMAL(20,0))", placeholder));
    }
    if (column.type.kind != FieldType::Kind::kDecimal &&
        !column.native_type.starts_with("decimal")) {
      return Dialect::Equals(db, column, placeholder);
    }
    return Dialect::Equals(
        db, column,
        fmt::format("CAST({} AS {})", placeholder, TypeName(column)));
  }

  std::string Upsert(const Connection& db, const TableDef& table,
                     std::string_view rows) const override {
    return fmt::format("INSERT INTO {} ({}) {} ON DUPLICATE KEY UPDATE {}",
                       QuoteTable(db, table.name),
                       ColumnList(db, table.columns), rows,
                       UpsertAssignments(db, table, "{}", "VALUES({})"));
  }

  absl::StatusOr<std::vector<ResultColumn>> ListColumns(
      Connection& db, const TableName& table) const override {
    return QueryColumns(
        db,
        "SELECT column_name, column_type FROM information_schema.columns"
        " WHERE table_schema = DATABASE() AND table_name = ?",
        table.table);
  }

  // Each ALTER sets create_time, to the second. InnoDB itself refuses an older
  // read of a table that it has rebuilt.
  absl::StatusOr<std::string> DescribeStorage(
      Connection& db, const TableName& table) const override {
    DQ_ASSIGN(const std::string columns, Dialect::DescribeStorage(db, table));
    DQ_ASSIGN(const CatalogRows times,
              AskCatalog(db, "CAST(create_time AS CHAR)", "tables", {table},
                         "1 = 1"));
    return times.empty() ? columns : columns + times[0][0].value_or("");
  }

  // The other engines have no transactions. Texts keep their lengths only if
  // every possible row then fits, which InnoDB's strict mode tests.
  absl::Status CreateTable(Connection& db,
                           const TableDef& table) const override {
    const auto create = [&](const TableDef& declared) {
      return db.Run(CreateStatement(db, declared, true) + " ENGINE = InnoDB");
    };
    DQ_TRY(db.Run("SET innodb_strict_mode = ON"));
    absl::Status created = create(table);
    DQ_TRY(db.Run("SET innodb_strict_mode = OFF"));
    if (!IsTooLarge(created)) {
      return created;
    }
    TableDef compact = table;
    std::ranges::transform(table.columns, compact.columns.begin(),
                           WithLeastRoomInRow);
    return create(compact);
  }

  // TRUNCATE would commit, and deleted rows would slow every later read.
  absl::Status MakeEmptyTemporaryTable(Connection& db,
                                       const TableDef& table) const override {
    DQ_TRY(
        db.Run("DROP TEMPORARY TABLE IF EXISTS " + QuoteTable(db, table.name)));
    return CreateTemporaryTable(db, table);
  }

  absl::Status AddColumn(Connection& db, const TableName& table,
                         const ColumnDef& column) const override {
    const absl::Status added = Dialect::AddColumn(db, table, column);
    return IsTooLarge(added)
               ? Dialect::AddColumn(db, table, WithLeastRoomInRow(column))
               : added;
  }

  absl::StatusOr<bool> LimitLockWaits(Connection& db) const override {
    DQ_TRY(db.Run(
        "SET SESSION lock_wait_timeout = LEAST(@@lock_wait_timeout, 5)"));
    return false;
  }

  // MariaDB's schemas are its databases.
  absl::Status UseSchema(Connection& db,
                         const std::string& schema) const override {
    return Explained(db.Run("USE " + db.Quote(schema)),
                     "cannot use schema " + schema,
                     "If it is missing, create it with CREATE DATABASE");
  }

  absl::StatusOr<std::string> CurrentSchema(Connection& db) const override {
    DQ_ASSIGN(const auto rows, db.Fetch("SELECT DATABASE()"));
    return rows[0][0].value_or("");
  }

  // A lock's name is short, and all databases of a server share it.
  absl::Status LockSession(Connection& db,
                           const std::string& name) const override {
    DQ_ASSIGN(
        const auto rows,
        db.Fetch("SELECT GET_LOCK(CONCAT('deltaq ', MD5(CONCAT(HEX("
                 "DATABASE()), ' ', HEX(?)))), @@innodb_lock_wait_timeout)",
                 {name}));
    return rows[0][0] == "1"
               ? absl::OkStatus()
               : DatabaseError(Trouble::kBusy,
                               "another loader is working on the target");
  }

  absl::Status UnlockSession(Connection& db) const override {
    return db.Run("DO RELEASE_ALL_LOCKS()");
  }

  // MariaDB takes the column out of other indexes by itself. It also drops each
  // check that uses no remaining column, and so the table's mark.
  absl::Status DropColumn(Connection& db, const TableName& table,
                          const std::string& column) const override {
    DQ_ASSIGN(const CatalogRows unique,
              AskCatalog(db, "index_name, column_name", "statistics", {table},
                         "non_unique = 0"));
    std::string statement = "ALTER TABLE " + QuoteTable(db, table);
    for (const Connection::Row& row : unique) {
      if (row[1] == column) {
        statement += fmt::format(" DROP INDEX {},", db.Quote(*row[0]));
      }
    }
    return db.Run(
        fmt::format("{0} DROP COLUMN {1}, DROP CONSTRAINT IF EXISTS {2}, ADD "
                    "CONSTRAINT {2} "
                    "CHECK (1 = 1)",
                    statement, db.Quote(column), kTableMark));
  }

  // One statement drops the key and frees its columns, so no kill parts these.
  absl::Status ReplaceKey(Connection& db, const TableName& table,
                          const std::vector<ColumnDef>& key) const override {
    DQ_ASSIGN(const CatalogRows primary,
              AskCatalog(db, "column_name", "statistics", {table},
                         "index_name = 'PRIMARY'"));
    DQ_ASSIGN(const CatalogRows columns,
              AskCatalog(db, "column_name, column_type, collation_name",
                         "columns", {table}, "is_nullable = 'NO'"));
    std::vector<std::string> steps;
    if (!primary.empty()) {
      steps.emplace_back("DROP PRIMARY KEY");
    }
    for (const Connection::Row& row : columns) {
      if (std::ranges::count(primary, Connection::Row{row[0]}) > 0) {
        steps.push_back(fmt::format("MODIFY {} {}{} NULL", db.Quote(*row[0]),
                                    *row[1],
                                    row[2] ? " COLLATE " + *row[2] : ""));
      }
    }
    if (!key.empty()) {
      steps.push_back(fmt::format("ADD PRIMARY KEY ({})", ColumnList(db, key)));
    }
    return steps.empty()
               ? absl::OkStatus()
               : db.Run(fmt::format("ALTER TABLE {} {}", QuoteTable(db, table),
                                    fmt::join(steps, ", ")));
  }

 private:
  using CatalogRows = std::vector<Connection::Row>;

  static absl::StatusOr<CatalogRows> AskCatalog(Connection& db,
                                                std::string_view columns,
                                                std::string_view view,
                                                const TableDef& table,
                                                std::string_view condition) {
    return db.Fetch(
        fmt::format("SELECT {} FROM information_schema.{} WHERE "
                    "table_schema = DATABASE() AND table_name = ? AND {}",
                    columns, view, condition),
        {table.name.table});
  }

  static bool IsKeyOf(const TableDef& table, const std::string& name) {
    return std::ranges::any_of(table.columns, [&](const ColumnDef& column) {
      return column.key && absl::EqualsIgnoreCase(column.name, name);
    });
  }

  absl::Status InspectExisting(Connection& db, const TableDef& table,
                               TableInfo& info) const override {
    DQ_ASSIGN(const CatalogRows marks,
              AskCatalog(
                  db, "1", "table_constraints", table,
                  fmt::format("INSTR(constraint_name, '{}') > 0", kTableMark)));
    info.marked = !marks.empty();

    // ON DUPLICATE KEY UPDATE acts on whichever unique index a row collides in,
    // so it is right only if the one such index is on exactly our key.
    DQ_ASSIGN(const CatalogRows unique,
              AskCatalog(db, "index_name, column_name, sub_part", "statistics",
                         table, "non_unique = 0"));
    info.hides_conflicts =
        unique.size() != KeyColumns(table).size() ||
        !std::ranges::all_of(unique, [&](const Connection::Row& row) {
          return row[0] == "PRIMARY" && IsKeyOf(table, row[1].value_or("")) &&
                 !row[2];
        });

    DQ_ASSIGN(const CatalogRows collated,
              AskCatalog(db, "column_name, collation_name", "columns", table,
                         "collation_name NOT LIKE '%nopad_bin'"));
    for (const Connection::Row& row : collated) {
      if (IsKeyOf(table, *row[0])) {
        info.defect = fmt::format(
            "compares its key column {} by the collation {}, which treats "
            "different keys as one. Change the collation to {}",
            *row[0], *row[1], kMariadbCollation);
      }
    }

    DQ_ASSIGN(
        const CatalogRows engine,
        AskCatalog(db, "engine", "tables", table,
                   "engine NOT IN (SELECT engine FROM "
                   "information_schema.engines WHERE transactions = 'YES')"));
    if (!engine.empty()) {
      info.defect = fmt::format(
          "uses the engine {}, which cannot roll back a failed request. Change "
          "it with ALTER TABLE ... ENGINE = InnoDB",
          engine[0][0].value_or(""));
    }
    return absl::OkStatus();
  }

  bool AltersValues(std::string_view declared_type) const override {
    const auto is = [&](std::string_view start) {
      return declared_type.starts_with(start);
    };
    return is("float") || is("double(") || is("char(") || is("binary(") ||
           ((is("datetime") || is("timestamp")) &&
            !declared_type.ends_with("(6)"));
  }

  std::string Declaration(const Connection& db,
                          const ColumnDef& column) const override {
    const std::string& native = column.native_type;
    // By default, older versions make a TIMESTAMP set itself.
    if (native.starts_with("timestamp")) {
      return Dialect::Declaration(db, column) + " NULL";
    }
    const bool has_collation = native.empty() || native.starts_with("char") ||
                               native.starts_with("enum") ||
                               native.starts_with("set");
    if (!IsMariadbText(column.type) || !has_collation) {
      return Dialect::Declaration(db, column);
    }
    return fmt::format("{} {} CHARACTER SET utf8mb4 COLLATE {}{}",
                       db.Quote(column.name), TypeName(column),
                       kMariadbCollation, column.key ? " NOT NULL" : "");
  }

  absl::Status AlterColumnType(Connection& db, const TableName& table,
                               const ColumnDef& column) const override {
    const auto modify = [&](const ColumnDef& declared) {
      return db.Run(fmt::format("ALTER TABLE {} MODIFY {}",
                                QuoteTable(db, table),
                                Declaration(db, declared)));
    };
    const absl::Status modified = modify(column);
    return IsTooLarge(modified) ? modify(WithLeastRoomInRow(column)) : modified;
  }
};

}  // namespace

const Dialect& MariadbDialect() {
  static const Mariadb dialect;
  return dialect;
}

}  // namespace deltaq::sql
