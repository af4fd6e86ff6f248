#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "client/extract/triggers.h"
#include "client/sql/sqlite_tokens.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// The first release left out what only partial indexes and defaults need. For
// other tables, the two designs are the same.
enum class Design : uint8_t { kFirstRelease, kCurrent };

// INSERT OR REPLACE and UPDATE OR REPLACE delete the rows that they collide
// with, and fire no trigger for that. An INTEGER PRIMARY KEY has no index.
constexpr std::string_view kUniqueColumnsQuery = R"(
SELECT i.name, c.name, c.coll, m.sql, iif(t."notnull", t.dflt_value, NULL),
  t.hidden > 1
FROM pragma_index_list(?1) i, pragma_index_xinfo(i.name) c
  LEFT JOIN pragma_table_xinfo(?1) t ON t.cid = c.cid
  LEFT JOIN sqlite_master m
    ON i.partial AND m.type = 'index' AND m.name = i.name
WHERE i."unique" AND c.key
UNION ALL SELECT '', name, 'BINARY', NULL, NULL, 0 FROM pragma_table_info(?1)
WHERE pk AND NOT EXISTS
  (SELECT 1 FROM pragma_index_list(?1) WHERE origin = 'pk')
ORDER BY 1, 2)";

// The rows that one unique index covers, and when such a row r collides with
// NEW.
struct Collision {
  std::string rows;
  std::vector<std::string> equalities;
};

// Any other default may mean something else within a trigger.
bool IsLiteral(const std::string& text) {
  double number = 0;
  return absl::SimpleAtod(text, &number)
             ? !absl::ascii_isalpha(text[0])
             : text.starts_with('\'') &&
                   sql::SqlTokenLength(text) == text.size();
}

absl::StatusOr<std::map<std::string, Collision>> FindCollisions(
    sql::Connection& database, const WatchedTable& watch, Design design,
    std::vector<std::string>& warnings) {
  DQ_ASSIGN(const auto parts,
            database.Fetch(kUniqueColumnsQuery,
                           {std::string_view(watch.table.name)}));
  std::map<std::string, Collision> collisions;
  for (const sql::Connection::Row& part : parts) {
    const std::string& index = *part[0];
    const std::string column = database.Quote(part[1].value_or(""));
    // A row that is evicted by its integer key has that key noted anyway. With
    // many tables, the two triggers would slow every new connection.
    if (watch.is_one_of_many && index.empty() &&
        watch.keys == std::vector{column}) {
      continue;
    }
    if (!part[1] || part[5] == "1") {
      warnings.push_back(fmt::format(
          "warning: the unique index {} is on an expression, so a row that "
          "INSERT OR REPLACE evicts through it goes unnoted; set "
          "snapshot_every, or PRAGMA recursive_triggers in the application",
          index));
    }
    Collision& collision = collisions[index];
    collision.rows = watch.table.expression;
    std::string value = "NEW." + column;
    // SQLite uses a partial index only for a query that repeats its condition.
    if (design == Design::kCurrent && part[3]) {
      collision.rows =
          fmt::format("(SELECT * FROM {} WHERE {})", collision.rows,
                      sql::ConditionOfIndex(*part[3]));
    }
    // REPLACE gives a column that takes no null its default.
    if (design == Design::kCurrent && IsLiteral(part[4].value_or(""))) {
      value = fmt::format("coalesce({}, {})", value, *part[4]);
    }
    collision.equalities.push_back(
        part[1] ? fmt::format("r.{} = {} COLLATE {}", column, value,
                              database.Quote(*part[2]))
                : "0");
  }
  return collisions;
}

// Compares bytes, because a column's own collation may take 'a' for 'A'.
std::string SqliteDiffers(const std::vector<std::string>& columns,
                          std::string_view one, std::string_view other) {
  return fmt::format("({}) IS NOT ({})",
                     ListOf(columns, one, " COLLATE BINARY"),
                     ListOf(columns, other));
}

// Returns the statement that creates the notes, and one for each trigger.
// Installations hold a hash of this text, so a change to it invalidates them.
absl::StatusOr<std::vector<std::string>> SqliteStatements(
    sql::Connection& database, const WatchedTable& watch,
    std::vector<std::string>& warnings, Design design = Design::kCurrent,
    std::string_view own_columns =
        "id INTEGER PRIMARY KEY AUTOINCREMENT, missed INTEGER") {
  const std::string& table = watch.table.expression;
  DQ_ASSIGN(const auto collisions,
            FindCollisions(database, watch, design, warnings));
  // Without a type, the key columns keep values exactly as the table has them.
  // SQLite restores the application's last_insert_rowid() after a trigger.
  const std::string note_keys = ListOf(NoteKeys(watch), "");
  std::vector<std::string> statements = {fmt::format(
      "CREATE TABLE {} ({}, {})", watch.prefix, own_columns, note_keys)};
  const auto note = [&](std::string_view row, std::string_view rest = {}) {
    return fmt::format("INSERT INTO {} ({}) SELECT {}{}; ", watch.prefix,
                       note_keys, ListOf(watch.keys, row), rest);
  };
  const auto add = [&](std::string_view suffix, std::string_view event,
                       std::string_view when, std::string_view body) {
    statements.push_back(
        fmt::format("CREATE TRIGGER {}_{} {} ON {}{} BEGIN {}END", watch.prefix,
                    suffix, event, table, when, body));
  };
  add("insert", "AFTER INSERT", "", note("NEW."));
  add("delete", "AFTER DELETE", "", note("OLD."));
  add("update", "AFTER UPDATE",
      watch.watched.empty()
          ? ""
          : " WHEN " + SqliteDiffers(watch.watched, "OLD.", "NEW."),
      note("NEW.") +
          note("OLD.", " WHERE " + SqliteDiffers(watch.keys, "OLD.", "NEW.")));
  const auto note_evicted = [&](std::string_view condition) {
    std::string body;
    for (const auto& [index, collision] : collisions) {
      body +=
          note("r.", fmt::format(" FROM {} r WHERE {} AND {}", collision.rows,
                                 fmt::join(collision.equalities, " AND "),
                                 condition));
    }
    return body;
  };
  if (!collisions.empty()) {
    // A key that SQLite has yet to choose is -1 here, as a stored one may be.
    add("evict_insert", "BEFORE INSERT", "",
        note_evicted(watch.is_one_of_many
                         ? "1"
                         : SqliteDiffers(watch.keys, "r.", "NEW.")));
    add("evict_update", "BEFORE UPDATE", "",
        note_evicted(SqliteDiffers(watch.keys, "r.", "OLD.")));
  }
  return statements;
}

class SqliteTriggerDialect final : public TriggerDialect {
 public:
  // A commit that waits for readers keeps everybody else out meanwhile.
  absl::Status LimitLockWait(sql::Connection& database) const override {
    return database.Run(fmt::format("PRAGMA busy_timeout = {}",
                                    absl::ToInt64Milliseconds(kLockWait)));
  }

  absl::StatusOr<TriggerStatus> Inspect(
      sql::Connection& database, const WatchedTable& watch) const override {
    const std::string_view table = watch.table.name;
    DQ_ASSIGN(const auto views,
              database.Fetch("SELECT 1 FROM sqlite_master WHERE type = 'view' "
                             "AND name = ? COLLATE NOCASE",
                             {table}));
    if (!views.empty()) {
      return NotATable(watch);
    }
    TriggerStatus status{.notes_table = watch.prefix,
                         .state_table = watch.prefix + "_state"};
    DQ_ASSIGN(const auto statements,
              SqliteStatements(database, watch, status.warnings));
    DQ_ASSIGN(const auto found,
              database.Fetch("SELECT 1 FROM sqlite_master WHERE name GLOB ? || "
                             "'*' AND (type = 'table' OR (type = 'trigger' AND "
                             "tbl_name = ? COLLATE NOCASE))",
                             {std::string_view(watch.prefix), table}));
    // The state table has no statement in the list.
    status.enabled = found.size() == statements.size() + 1;
    status.design = HashDesign(statements, "");
    std::vector<std::string> same_warnings;
    DQ_ASSIGN(const auto first_statements,
              SqliteStatements(database, watch, same_warnings,
                               Design::kFirstRelease));
    if (first_statements != statements) {
      status.legacy_design = HashDesign(first_statements, "");
      status.legacy_faults =
          "They can slow the application's writes, or miss a row that REPLACE "
          "evicts";
    }
    DQ_ASSIGN(const auto skipping, FindSkippingTriggers(database, table));
    for (const std::string& trigger : skipping) {
      status.blind_spots.push_back(
          {fmt::format("the trigger {} {}", trigger, kSkipsOurTriggers)});
    }
    return status;
  }

  absl::Status Create(sql::Connection& database,
                      const WatchedTable& watch) const override {
    DQ_ASSIGN(TriggerStatus status, Inspect(database, watch));
    DQ_ASSIGN(const auto statements,
              SqliteStatements(database, watch, status.warnings));
    for (const std::string& statement : statements) {
      DQ_TRY(database.Run(statement));
    }
    return CreateStateTable(database, status);
  }

  absl::StatusOr<std::vector<std::string>> DropStatements(
      sql::Connection& database, const std::string& prefix) const override {
    return FetchColumn(database,
                       "SELECT printf('DROP %s \"%w\"', type, name) FROM "
                       "sqlite_master WHERE type IN ('trigger', 'table') AND "
                       "name GLOB ? || '*' ORDER BY type DESC",
                       {std::string_view(prefix)});
  }

  absl::StatusOr<std::vector<std::string>> ListPrefixes(
      sql::Connection& database, const std::string& stem,
      size_t length) const override {
    return FetchColumn(database,
                       "SELECT DISTINCT substr(name, 1, ?) FROM sqlite_master "
                       "WHERE name GLOB ? || '*' ORDER BY 1",
                       {static_cast<int64_t>(length), std::string_view(stem)});
  }

  absl::StatusOr<Notes> ReadNotes(sql::Connection& database,
                                  const std::string& notes_table,
                                  bool /*legacy*/) const override {
    return ReadNumberedNotes(database, notes_table);
  }

  absl::StatusOr<NotedRows> SelectNotedRows(
      sql::Connection& /*database*/, const WatchedTable& watch,
      const std::string& notes_table, const Relation& rows,
      const std::vector<std::string>& keys) const override {
    std::vector<std::string> columns = NoteKeys(watch);
    for (size_t i = 0; i < keys.size(); ++i) {
      columns[i] += " COLLATE BINARY AS " + keys[i];
    }
    const std::string noted =
        fmt::format("(SELECT DISTINCT {} FROM {} WHERE {})",
                    ListOf(columns, ""), notes_table, NoteHasKey(watch));
    // The first comparison uses the index, and the others tell 'a' from 'A'.
    const auto same_key = [&](std::string_view row, std::string_view note) {
      std::string same =
          fmt::format("({}) = ({})", ListOf(keys, row), ListOf(keys, note));
      for (const std::string& key : keys) {
        same +=
            fmt::format(" AND +{1}{0} COLLATE BINARY = {2}{0}", key, row, note);
      }
      return same;
    };
    return NotedRows{
        .deleted =
            fmt::format("{} r WHERE NOT EXISTS (SELECT 1 FROM {} t WHERE {})",
                        noted, rows.expression, same_key("t.", "r.")),
        .present = fmt::format("{} n JOIN {} r ON {}", noted, rows.expression,
                               same_key("r.", "n."))};
  }

  // A migration changes a table by rebuilding it, and then creates its triggers
  // again from their saved text. That shows in their rowids or its root page.
  absl::StatusOr<CatalogHashes> HashCatalog(
      sql::Connection& database, const WatchedTable& watch,
      const Relation& rows,
      const std::vector<std::string>& /*columns*/) const override {
    // A view or a query may compute its values from any table and any view.
    const int64_t computed = rows.expression != watch.table.expression ? 1 : 0;
    DQ_ASSIGN(const auto entries,
              FetchColumn(database,
                          "SELECT rowid || ' ' || rootpage || ' ' || sql FROM "
                          "sqlite_master WHERE name GLOB ? || '*' OR (type IN "
                          "('table', 'view') AND (name = ? COLLATE NOCASE OR "
                          "(? AND name NOT GLOB 'deltaq_*' AND name NOT GLOB "
                          "'sqlite_*'))) ORDER BY name",
                          {std::string_view(watch.prefix),
                           std::string_view(watch.table.name), computed}));
    return CatalogHashes{ShortHash(ListOf(entries, "")), ShortHash("")};
  }
};

}  // namespace

const TriggerDialect& SqliteTriggers() {
  static const SqliteTriggerDialect dialect;
  return dialect;
}

absl::StatusOr<std::vector<std::string>> FindSkippingTriggers(
    sql::Connection& database, std::string_view table) {
  DQ_ASSIGN(
      const auto triggers,
      database.Fetch(
          "SELECT name, sql FROM sqlite_master WHERE type = "
          "'trigger' AND tbl_name = ? COLLATE NOCASE AND sql LIKE '%raise%'",
          {table}));
  std::vector<std::string> names;
  for (const sql::Connection::Row& trigger : triggers) {
    if (sql::CanSkipOtherTriggers(*trigger[1])) {
      names.push_back(*trigger[0]);
    }
  }
  return names;
}

absl::StatusOr<std::vector<std::string>> SqliteRingStatements(
    sql::Connection& database, const WatchedTable& watch, int64_t kept) {
  std::vector<std::string> warnings;
  DQ_ASSIGN(std::vector<std::string> statements,
            SqliteStatements(
                database, watch, warnings, Design::kCurrent,
                "id INTEGER PRIMARY KEY, token INTEGER DEFAULT (random())"));
  statements.push_back(fmt::format(
      "CREATE TRIGGER {0}_trim AFTER INSERT ON {0} WHEN NEW.id % 256 = 0 BEGIN "
      "DELETE FROM {0} WHERE id < NEW.id - {1}; END",
      watch.prefix, kept));
  return statements;
}

}  // namespace deltaq::extract
