#include "client/load/tables/catalog.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "base/try.h"
#include "client/load/tables/column_types.h"
#include "client/sql/declared_type.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

using sql::Dialect;

constexpr std::string_view kMark = "created_by_deltaq";

// Both take the table's name.
struct CatalogQueries {
  std::string_view columns;
  std::string_view constraints;
};

CatalogQueries CatalogOf(Dialect dialect) {
  if (dialect == Dialect::kSqlite) {
    return {"SELECT name, type FROM pragma_table_xinfo(?)",
            "SELECT sql FROM sqlite_master"
            " WHERE type = 'table' AND name = ? COLLATE NOCASE"};
  }
  if (dialect == Dialect::kPostgres) {
    return {
        "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
        " WHERE attnum > 0 AND NOT attisdropped AND attrelid = to_regclass("
        "quote_ident(current_schema()) || '.' || quote_ident(?))",
        "SELECT conname FROM pg_constraint WHERE conrelid = to_regclass("
        "quote_ident(current_schema()) || '.' || quote_ident(?))"};
  }
  return {
      "SELECT column_name, column_type FROM information_schema.columns"
      " WHERE table_schema = DATABASE() AND table_name = ?",
      "SELECT constraint_name FROM information_schema.table_constraints"
      " WHERE table_schema = DATABASE() AND table_name = ?"};
}

std::string Definition(const sql::Connection& db, const TableColumn& column) {
  std::string type = SqlType(db.dialect(), column);
  // MariaDB's usual collations ignore case, accents and trailing spaces, and so
  // would take different keys for one.
  if (db.dialect() == Dialect::kMariadb &&
      (type.starts_with("VARCHAR") || type == "LONGTEXT")) {
    type += " CHARACTER SET utf8mb4 COLLATE utf8mb4_nopad_bin";
  }
  return fmt::format("{} {}{}", db.Quote(column.name), type,
                     column.key ? " NOT NULL" : "");
}

// SQLite cannot alter a column, and a numeric one would round the longer text.
absl::Status TurnIntoText(sql::Connection& db, const Layout& layout,
                          const TableColumn& column) {
  for (const std::string_view step :
       {"ALTER TABLE {0} ADD COLUMN deltaq_widened TEXT",
        "UPDATE {0} SET deltaq_widened = printf('%.{2}f', {1})"
        " WHERE {1} IS NOT NULL",
        "ALTER TABLE {0} DROP COLUMN {1}",
        "ALTER TABLE {0} RENAME COLUMN deltaq_widened TO {1}"}) {
    DQ_TRY(db.Run(fmt::format(fmt::runtime(step), db.Quote(layout.name),
                              db.Quote(column.name), column.type.scale)));
  }
  return absl::OkStatus();
}

absl::Status WidenColumn(sql::Connection& db, const Layout& layout,
                         const TableColumn& column) {
  const std::string table = db.Quote(layout.name);
  switch (db.dialect()) {
    case Dialect::kSqlite:
      return absl::OkStatus();  // It ignores declared lengths.
    case Dialect::kMariadb:
      return db.Run(fmt::format("ALTER TABLE {} MODIFY {}", table,
                                Definition(db, column)));
    default:
      return db.Run(
          fmt::format("ALTER TABLE {} ALTER COLUMN {} SET DATA TYPE {}", table,
                      db.Quote(column.name), SqlType(db.dialect(), column)));
  }
}

absl::Status CannotFit(const Layout& layout, std::string_view problem) {
  return Error(Reason::kIncompatibleChange,
               fmt::format("table {} {}. Drop the table, run `deltaq reset`, "
                           "and load again",
                           layout.name, problem));
}

absl::Status FitColumn(sql::Connection& db, const Layout& layout,
                       const sql::ResultColumn& actual, TableColumn& column) {
  using Kind = FieldType::Kind;
  const std::string wanted_name = SqlType(db.dialect(), column);
  const FieldType wanted = *sql::DeclaredColumn("", wanted_name).type;
  const std::optional<FieldType>& has = actual.type;
  if (db.dialect() == Dialect::kSqlite && column.type.kind == Kind::kDecimal &&
      has) {
    if (has->kind == Kind::kText && wanted.kind == Kind::kDecimal) {
      column.type.length = kWidestDecimal;
      return absl::OkStatus();
    }
    if (has->kind == Kind::kDecimal && wanted.kind == Kind::kText &&
        has->scale == column.type.scale && !column.key) {
      return TurnIntoText(db, layout, column);
    }
  }
  if (has && has->kind == wanted.kind && has->scale == wanted.scale) {
    const bool holds = has->length == 0 ||
                       (wanted.length != 0 && has->length >= wanted.length);
    return holds ? absl::OkStatus() : WidenColumn(db, layout, column);
  }
  if (db.dialect() == Dialect::kOther) {
    return absl::OkStatus();  // We do not know what it calls our types.
  }
  return CannotFit(
      layout, fmt::format("has {} as {}, where the field needs {}", column.name,
                          actual.declared_type, wanted_name));
}

}  // namespace

absl::StatusOr<std::vector<sql::ResultColumn>> ColumnsOf(
    sql::Connection& db, const std::string& table) {
  std::vector<sql::ResultColumn> columns;
  if (db.dialect() == Dialect::kOther) {
    const auto rows = db.Query(
        fmt::format("SELECT * FROM {} WHERE 1 = 0", db.Quote(table)), {});
    if (sql::IsConnectionLost(rows.status()) || sql::IsBusy(rows.status())) {
      return rows.status();
    }
    return rows.ok() ? (*rows)->columns() : columns;
  }
  DQ_ASSIGN(
      const auto rows,
      db.Fetch(WithPlaceholders(db, CatalogOf(db.dialect()).columns), {table}));
  for (const sql::Connection::Row& row : rows) {
    columns.push_back(sql::DeclaredColumn(*row[0], row[1].value_or("")));
  }
  return columns;
}

absl::Status CreateTable(sql::Connection& db, const Layout& layout) {
  std::vector<std::string> parts;
  parts.reserve(layout.columns.size() + 2);
  for (const TableColumn& column : layout.columns) {
    parts.push_back(Definition(db, column));
  }
  if (HasKey(layout.kind)) {
    parts.push_back(
        fmt::format("PRIMARY KEY ({})", ColumnList(db, layout.KeyColumns())));
  }
  if (db.dialect() != Dialect::kOther) {
    parts.push_back(fmt::format("CONSTRAINT {} CHECK (1 = 1)", kMark));
  }
  // MariaDB's other engines have no transactions.
  return db.Run(fmt::format(
      "CREATE TABLE {} ({}){}", db.Quote(layout.name), fmt::join(parts, ", "),
      db.dialect() == Dialect::kMariadb ? " ENGINE = InnoDB" : ""));
}

absl::StatusOr<bool> BearsMark(sql::Connection& db, const std::string& table) {
  if (db.dialect() == Dialect::kOther) {
    return true;
  }
  DQ_ASSIGN(const auto rows,
            db.Fetch(WithPlaceholders(db, CatalogOf(db.dialect()).constraints),
                     {table}));
  return std::ranges::any_of(rows, [](const sql::Connection::Row& row) {
    return row[0] && row[0]->find(kMark) != std::string::npos;
  });
}

absl::Status FitTable(sql::Connection& db,
                      const std::vector<sql::ResultColumn>& actual,
                      Layout& layout) {
  const bool case_counts = db.dialect() == Dialect::kPostgres;
  for (TableColumn& column : layout.columns) {
    const auto found = std::ranges::find_if(actual, [&](const auto& other) {
      return case_counts ? other.name == column.name
                         : absl::EqualsIgnoreCase(other.name, column.name);
    });
    if (found != actual.end()) {
      DQ_TRY(FitColumn(db, layout, *found, column));
    } else if (column.key) {
      return CannotFit(layout, "lacks the key column " + column.name);
    } else {
      DQ_TRY(db.Run(fmt::format("ALTER TABLE {} ADD {}", db.Quote(layout.name),
                                Definition(db, column))));
    }
  }
  return absl::OkStatus();
}

std::string WithPlaceholders(const sql::Connection& db,
                             std::string_view statement) {
  std::string numbered;
  size_t count = 0;
  for (const char c : statement) {
    numbered += c == '?' ? db.Placeholder(++count) : std::string(1, c);
  }
  return numbered;
}

}  // namespace deltaq::load
