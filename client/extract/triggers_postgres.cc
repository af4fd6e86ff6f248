#include "absl/strings/str_replace.h"
#include "base/try.h"
#include "client/extract/triggers.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// As text, because json and others have no equality.
std::string PostgresDiffers(const std::vector<std::string>& columns) {
  return fmt::format("ROW({})::text <> ROW({})::text", ListOf(columns, "OLD."),
                     ListOf(columns, "NEW."));
}

// It must never fail the application's statement, even after a column was
// renamed. The block that catches that writes nothing, and so costs no
// subtransaction id.
std::string NotingFunction(const WatchedTable& watch,
                           const std::string& notes) {
  std::vector<std::string> note_keys;
  std::string keep_old;
  std::string keep_new;
  for (const std::string& key : watch.keys) {
    note_keys.push_back(NoteKey(note_keys.size()));
    keep_old += fmt::format("old_key.{} := OLD.{}; ", note_keys.back(), key);
    keep_new += fmt::format("new_key.{} := NEW.{}; ", note_keys.back(), key);
  }
  const auto note = [&](std::string_view key) {
    return fmt::format("INSERT INTO {} ({}) VALUES ({});", notes,
                       ListOf(note_keys, ""), ListOf(note_keys, key));
  };
  return fmt::format(
      R"(DECLARE old_key {notes}; new_key {notes};
  gone boolean := TG_OP = 'DELETE'; changed boolean := TG_OP = 'INSERT';
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    INSERT INTO {notes} (missed) VALUES ({truncated}); RETURN NULL;
  END IF;
  BEGIN
    IF NOT changed THEN {keep_old}END IF;
    IF NOT gone THEN {keep_new}END IF;
    IF TG_OP = 'UPDATE' THEN gone := {key_differs}; changed := {differs}; END IF;
  EXCEPTION WHEN undefined_column OR datatype_mismatch OR data_exception THEN
    INSERT INTO {notes} (missed) VALUES ({unreadable}); RETURN NULL;
  END;
  IF gone THEN {note_old} END IF;
  IF changed THEN {note_new} END IF;
  RETURN NULL;
END)",
      fmt::arg("notes", notes), fmt::arg("truncated", kMissedTruncation),
      fmt::arg("unreadable", kMissedRow), fmt::arg("keep_old", keep_old),
      fmt::arg("keep_new", keep_new),
      fmt::arg("key_differs", PostgresDiffers(watch.keys)),
      fmt::arg("differs", PostgresDiffers(watch.watched)),
      fmt::arg("note_old", note("old_key.")),
      fmt::arg("note_new", note("new_key.")));
}

// The notes take their key columns' types from this.
std::string SelectNoKeys(const WatchedTable& watch) {
  std::vector<std::string> columns;
  columns.reserve(watch.keys.size());
  for (const std::string& key : watch.keys) {
    columns.push_back(key + " AS " + NoteKey(columns.size()));
  }
  return fmt::format("SELECT {} FROM {} r WHERE 1 = 0", ListOf(columns, "r."),
                     watch.table.expression);
}

}  // namespace

absl::StatusOr<Triggers> PostgresTriggers(sql::Connection& database,
                                          const WatchedTable& watch) {
  DQ_ASSIGN(
      const auto found,
      database.Fetch(
          fmt::format(
              "SELECT quote_ident(n.nspname), quote_ident(c.relname), "
              "CAST(c.relkind AS text), t.found, t.version FROM pg_class c "
              "JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (SELECT "
              "COUNT(*) AS found, string_agg(CAST(xmin AS text), ' ' ORDER BY "
              "tgname) AS version FROM pg_trigger WHERE tgrelid = c.oid AND "
              "tgenabled = 'A' AND tgname IN ('{0}_rows', '{0}_truncate')) t "
              "WHERE c.oid = to_regclass({1})",
              watch.prefix, database.Placeholder(1)),
          {std::string_view(watch.table.expression)}));
  const sql::Connection::Row& table = found.at(0);
  if (table[2] != "r" && table[2] != "p") {
    return NotATable(watch);
  }
  // Fully named, so that no statement depends on the search path.
  WatchedTable named = watch;
  named.table.expression = *table[0] + "." + *table[1];
  const std::string notes = *table[0] + "." + watch.prefix;
  Triggers triggers{notes, notes + "_state"};
  triggers.in_place = table[3] == "2";
  triggers.version = table[4].value_or("");
  if (table[2] == "p") {
    triggers.warnings.emplace_back(
        "warning: truncating, attaching or detaching a partition goes unnoted; "
        "run with --snapshot afterwards, or set snapshot_every");
  }
  const std::string body = absl::StrReplaceAll(NotingFunction(named, notes),
                                               {{"'", "''"}, {"\\", "\\\\"}});
  const auto add_trigger = [&](std::string_view suffix, std::string_view event,
                               std::string_view level) {
    const std::string name = fmt::format("{}_{}", watch.prefix, suffix);
    triggers.statements.push_back(fmt::format(
        "CREATE TRIGGER {} AFTER {} ON {} FOR EACH {} EXECUTE FUNCTION {}()",
        name, event, named.table.expression, level, notes));
    // Also for the changes that logical replication applies.
    triggers.statements.push_back(
        fmt::format("ALTER TABLE {} ENABLE ALWAYS TRIGGER {}",
                    named.table.expression, name));
  };
  triggers.statements = {
      fmt::format("CREATE TABLE {} AS {}", notes, SelectNoKeys(named)),
      fmt::format("ALTER TABLE {} ADD id bigint GENERATED ALWAYS AS IDENTITY "
                  "PRIMARY KEY, ADD missed integer",
                  notes),
      // It runs as its owner, so the application needs no right on the notes.
      fmt::format("CREATE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql "
                  "SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS "
                  "E'{}'",
                  notes, body),
      fmt::format("REVOKE ALL ON FUNCTION {}() FROM PUBLIC", notes)};
  add_trigger("rows", "INSERT OR UPDATE OR DELETE", "ROW");
  add_trigger("truncate", "TRUNCATE", "STATEMENT");
  return triggers;
}

absl::StatusOr<std::vector<std::string>> PostgresRemovals(
    sql::Connection& database, const std::string& prefix) {
  // The triggers go with their function.
  DQ_ASSIGN(const auto objects,
            database.Fetch(fmt::format(
                "SELECT 'DROP FUNCTION ' || CAST(CAST(oid AS regprocedure) AS "
                "text) || ' CASCADE', 1 FROM pg_proc WHERE proname = '{0}' "
                "UNION ALL SELECT 'DROP TABLE ' || CAST(CAST(oid AS regclass) "
                "AS text), 2 FROM pg_class WHERE relname IN ('{0}', "
                "'{0}_state') ORDER BY 2",
                prefix)));
  std::vector<std::string> statements;
  statements.reserve(objects.size());
  for (const sql::Connection::Row& object : objects) {
    statements.push_back(*object[0]);
  }
  return statements;
}

}  // namespace deltaq::extract
