#include "client/sql/sqlite_rebuild.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/try.h"
#include "client/sql/sqlite_tokens.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

struct SqliteColumn {
  std::string name;
  std::string type;
  bool key = false;
  // The expression that fills it in the copy. Empty for a generated column.
  std::string value;
};

// A CREATE TABLE statement, without its comments.
struct SqliteTable {
  // The text before the opening parenthesis, and after the closing one.
  std::string head;
  std::string tail;
  // The definition of each column, and then the table's constraints.
  std::vector<std::string> parts;
  std::vector<SqliteColumn> columns;
};

SqliteTable SplitCreateTable(std::string_view text) {
  SqliteTable table;
  int depth = 0;
  while (!text.empty()) {
    std::string_view token = text.substr(0, SqlTokenLength(text));
    text.remove_prefix(token.size());
    if (StartsSqlComment(token)) {
      token = " ";
    }
    if ((token == "(" && ++depth == 1) || (token == "," && depth == 1)) {
      table.parts.emplace_back();
    } else if (token == ")" && --depth == 0) {
      table.tail = text;
      break;
    } else {
      (depth == 0 ? table.head : table.parts.back()) += token;
    }
  }
  for (std::string& part : table.parts) {
    absl::StripAsciiWhitespace(&part);
  }
  return table;
}

absl::Status UnreadableDefinition() {
  return Error(Reason::kUnsupported,
               "the loader does not understand its CREATE TABLE statement");
}

absl::StatusOr<SqliteTable> ReadSqliteTable(Connection& db,
                                            const std::string& name) {
  DQ_ASSIGN(const auto rows,
            db.Fetch("SELECT sql FROM sqlite_master"
                     " WHERE type = 'table' AND name = ? COLLATE NOCASE",
                     {name}));
  SqliteTable table =
      SplitCreateTable(rows.empty() ? "" : rows[0][0].value_or(""));
  DQ_ASSIGN(const auto columns,
            db.Fetch("SELECT name, type, pk, hidden FROM pragma_table_xinfo(?)",
                     {name}));
  for (const Connection::Row& row : columns) {
    table.columns.push_back({*row[0], row[1].value_or(""), row[2] != "0",
                             row[3] == "0" ? db.Quote(*row[0]) : ""});
  }
  if (table.columns.empty() || table.parts.size() < table.columns.size()) {
    return UnreadableDefinition();
  }
  return table;
}

absl::Status CopyIntoNewTable(Connection& db, const std::string& name,
                              const SqliteTable& table) {
  // These are dropped with the old table.
  DQ_ASSIGN(const auto attached,
            db.Fetch("SELECT sql FROM sqlite_master WHERE type IN ('index', "
                     "'trigger') AND tbl_name = ? COLLATE NOCASE AND sql IS "
                     "NOT NULL ORDER BY rowid",
                     {name}));
  // In this mode, views, triggers and foreign keys go on naming the table.
  DQ_TRY(db.Run("PRAGMA legacy_alter_table = ON"));
  const absl::Status renamed = db.Run(
      fmt::format("ALTER TABLE {} RENAME TO deltaq_rebuilt", db.Quote(name)));
  DQ_TRY(db.Run("PRAGMA legacy_alter_table = OFF"));
  DQ_TRY(renamed);

  std::vector<std::string> names;
  std::vector<std::string> values;
  for (const SqliteColumn& column : table.columns) {
    if (!column.value.empty()) {
      names.push_back(db.Quote(column.name));
      values.push_back(column.value);
    }
  }
  DQ_TRY(db.Run(fmt::format("{}({}){}", table.head,
                            fmt::join(table.parts, ", "), table.tail)));
  DQ_TRY(db.Run(fmt::format(
      "INSERT OR ABORT INTO {} ({}) SELECT {} FROM deltaq_rebuilt NOT INDEXED",
      db.Quote(name), fmt::join(names, ", "), fmt::join(values, ", "))));
  DQ_TRY(db.Run("DROP TABLE deltaq_rebuilt"));
  for (const Connection::Row& row : attached) {
    DQ_TRY(db.Run(*row[0]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RebuildWithType(Connection& db, const std::string& table,
                             const std::string& column, std::string_view type,
                             std::string_view value) {
  DQ_ASSIGN(SqliteTable rebuilt, ReadSqliteTable(db, table));
  for (size_t i = 0; i < rebuilt.columns.size(); ++i) {
    SqliteColumn& old = rebuilt.columns[i];
    if (!absl::EqualsIgnoreCase(old.name, column)) {
      continue;
    }
    std::string rest =
        rebuilt.parts[i].substr(SqlTokenLength(rebuilt.parts[i]));
    absl::StripLeadingAsciiWhitespace(&rest);
    if (!absl::StartsWithIgnoreCase(rest, old.type)) {
      return UnreadableDefinition();
    }
    rest.erase(0, old.type.size());
    absl::StripLeadingAsciiWhitespace(&rest);
    rebuilt.parts[i] = fmt::format("{} {} {}", db.Quote(old.name), type, rest);
    old.value = value;
  }
  return CopyIntoNewTable(db, table, rebuilt);
}

absl::Status RebuildWithKey(Connection& db, const std::string& table,
                            const std::vector<std::string>& key) {
  DQ_ASSIGN(SqliteTable rebuilt, ReadSqliteTable(db, table));
  std::vector<std::string> quoted(key.size());
  for (size_t i = 0; i < rebuilt.columns.size(); ++i) {
    const SqliteColumn& column = rebuilt.columns[i];
    std::string& part = rebuilt.parts[i];
    const size_t name = SqlTokenLength(part);
    if (column.key) {
      part = part.substr(0, name) +
             absl::StrReplaceAll(part.substr(name), {{" NOT NULL", ""}});
    }
    for (size_t k = 0; k < key.size(); ++k) {
      if (absl::EqualsIgnoreCase(key[k], column.name)) {
        quoted[k] = db.Quote(column.name);
        part += absl::EndsWith(part, " NOT NULL") ? "" : " NOT NULL";
      }
    }
  }
  std::erase_if(rebuilt.parts, [](const std::string& part) {
    return absl::StartsWithIgnoreCase(part, "PRIMARY KEY");
  });
  if (!key.empty()) {
    rebuilt.parts.push_back(
        fmt::format("PRIMARY KEY ({})", fmt::join(quoted, ", ")));
  }
  return CopyIntoNewTable(db, table, rebuilt);
}

}  // namespace deltaq::sql
