#include <map>

#include "base/try.h"
#include "client/extract/triggers.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// INSERT OR REPLACE and UPDATE OR REPLACE evict the rows that they collide with
// and fire no trigger for that. Returns a condition for each way to collide
// with NEW.
absl::StatusOr<std::vector<std::string>> FindCollisions(
    sql::Connection& database, const std::string& table,
    std::vector<std::string>& warnings) {
  const std::string_view name = table;
  DQ_ASSIGN(const auto parts,
            database.Fetch(
                "SELECT i.name, c.name, c.coll FROM pragma_index_list(?) i, "
                "pragma_index_xinfo(i.name) c WHERE i.\"unique\" AND c.key "
                // An INTEGER PRIMARY KEY has no index.
                "UNION ALL SELECT '', name, 'BINARY' FROM pragma_table_info(?) "
                "WHERE pk AND NOT EXISTS (SELECT 1 FROM pragma_index_list(?) "
                "WHERE origin = 'pk') ORDER BY 1, 2",
                {name, name, name}));
  std::map<std::string, std::vector<std::string>> indexes;
  for (const sql::Connection::Row& part : parts) {
    if (!part[1]) {
      warnings.push_back(fmt::format(
          "warning: the unique index {} is on an expression, so a row that "
          "INSERT OR REPLACE evicts through it goes unnoted; set "
          "snapshot_every, or PRAGMA recursive_triggers in the application",
          *part[0]));
    }
    indexes[*part[0]].push_back(part[1]
                                    ? fmt::format("r.{0} = NEW.{0} COLLATE {1}",
                                                  database.Quote(*part[1]),
                                                  database.Quote(*part[2]))
                                    : "0");
  }
  std::vector<std::string> collisions;
  collisions.reserve(indexes.size());
  for (const auto& [index, equalities] : indexes) {
    collisions.push_back(fmt::format("{}", fmt::join(equalities, " AND ")));
  }
  return collisions;
}

// A column's own collation may take 'a' for 'A'.
std::string SqliteDiffers(const std::vector<std::string>& columns,
                          std::string_view one, std::string_view other) {
  return fmt::format("({}) IS NOT ({})",
                     ListOf(columns, one, " COLLATE BINARY"),
                     ListOf(columns, other));
}

}  // namespace

absl::StatusOr<Triggers> SqliteTriggers(sql::Connection& database,
                                        const WatchedTable& watch) {
  Triggers triggers{.notes = watch.prefix, .state = watch.prefix + "_state"};
  const std::string& table = watch.table.expression;
  DQ_ASSIGN(const auto views,
            database.Fetch("SELECT 1 FROM sqlite_master WHERE type = 'view' "
                           "AND name = ? COLLATE NOCASE",
                           {std::string_view(watch.table.name)}));
  if (!views.empty()) {
    return NotATable(watch);
  }
  DQ_ASSIGN(const auto collisions,
            FindCollisions(database, watch.table.name, triggers.warnings));
  // Without a type, the key columns keep values exactly as the table has them.
  const std::string note_keys = NoteKeys(watch.keys.size());
  triggers.statements = {
      fmt::format("CREATE TABLE {} (id INTEGER PRIMARY KEY AUTOINCREMENT, "
                  "missed INTEGER, {})",
                  triggers.notes, note_keys)};
  const auto note = [&](std::string_view row, std::string_view rest = {}) {
    return fmt::format("INSERT INTO {} ({}) SELECT {}{}; ", triggers.notes,
                       note_keys, ListOf(watch.keys, row), rest);
  };
  const auto add = [&](std::string_view suffix, std::string_view event,
                       std::string_view when, std::string_view body) {
    triggers.statements.push_back(
        fmt::format("CREATE TRIGGER {}_{} {} ON {}{} BEGIN {}END", watch.prefix,
                    suffix, event, table, when, body));
  };
  add("insert", "AFTER INSERT", "", note("NEW."));
  add("delete", "AFTER DELETE", "", note("OLD."));
  add("update", "AFTER UPDATE",
      " WHEN " + SqliteDiffers(watch.watched, "OLD.", "NEW."),
      note("NEW.") +
          note("OLD.", " WHERE " + SqliteDiffers(watch.keys, "OLD.", "NEW.")));
  const auto note_evicted = [&](std::string_view own_row) {
    std::string body;
    for (const std::string& collision : collisions) {
      body +=
          note("r.", fmt::format(" FROM {} r WHERE {} AND {}", table, collision,
                                 SqliteDiffers(watch.keys, "r.", own_row)));
    }
    return body;
  };
  if (!collisions.empty()) {
    add("evict_insert", "BEFORE INSERT", "", note_evicted("NEW."));
    add("evict_update", "BEFORE UPDATE", "", note_evicted("OLD."));
  }
  DQ_ASSIGN(const auto found,
            database.Fetch("SELECT name FROM sqlite_master WHERE type = "
                           "'trigger' AND name GLOB ? || '_*' AND tbl_name = ? "
                           "COLLATE NOCASE",
                           {std::string_view(watch.prefix),
                            std::string_view(watch.table.name)}));
  triggers.in_place = found.size() == triggers.statements.size() - 1;
  return triggers;
}

absl::StatusOr<std::vector<std::string>> SqliteRemovals(
    sql::Connection& database, const std::string& prefix) {
  DQ_ASSIGN(const auto objects,
            database.Fetch("SELECT type, name FROM sqlite_master WHERE type IN "
                           "('trigger', 'table') AND name GLOB ? || '*' ORDER "
                           "BY type DESC",
                           {std::string_view(prefix)}));
  std::vector<std::string> statements;
  statements.reserve(objects.size());
  for (const sql::Connection::Row& object : objects) {
    statements.push_back(
        fmt::format("DROP {} {}", *object[0], database.Quote(*object[1])));
  }
  return statements;
}

}  // namespace deltaq::extract
