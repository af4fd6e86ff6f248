#include "client/extract/triggers_postgres.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_replace.h"
#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// The literal means the same whatever standard_conforming_strings is.
std::string PostgresLiteral(const std::string& text) {
  return "E'" + absl::StrReplaceAll(text, {{"'", "''"}, {"\\", "\\\\"}}) + "'";
}

// Compares as text, because json has no equality and citext ignores case.
std::string PostgresDiffers(const std::vector<std::string>& columns) {
  return fmt::format("ROW({})::text <> ROW({})::text", ListOf(columns, "OLD."),
                     ListOf(columns, "NEW."));
}

// The function must never fail the application's statement, even after a column
// was renamed or the notes were dropped. The block that catches such errors
// writes nothing, so it costs no subtransaction id.
std::string TriggerFunctionBody(const WatchedTable& watch,
                                const std::string& notes) {
  const std::vector<std::string> note_keys = NoteKeys(watch);
  const auto keep = [&](std::string_view row) {
    std::string assignments;
    for (size_t i = 0; i < note_keys.size(); ++i) {
      assignments += fmt::format(
          "{0}_{1} := CASE num_nulls({0}.{2}) WHEN 0 THEN format('%s', "
          "{0}.{2}) END; ",
          row, note_keys[i], watch.keys[i]);
    }
    return assignments;
  };
  std::string variables;
  for (const std::string& key : note_keys) {
    variables += fmt::format(" old_{0} text; new_{0} text;", key);
  }
  return fmt::format(
      R"(DECLARE
  gone boolean := TG_OP = 'DELETE'; changed boolean := TG_OP = 'INSERT';
  writable boolean := false; reason integer;{variables}
BEGIN
  BEGIN
    writable := has_table_privilege({notes_literal}, 'INSERT');
    IF TG_OP = 'TRUNCATE' THEN
      reason := {truncated};
    ELSE
      IF NOT changed THEN {keep_old}END IF;
      IF NOT gone THEN {keep_new}END IF;
      IF TG_OP = 'UPDATE' THEN gone := {key_differs}; changed := {differs}; END IF;
    END IF;
  EXCEPTION WHEN OTHERS THEN
    reason := {unreadable};
  END;
  IF NOT writable THEN RETURN NULL; END IF;
  IF reason IS NOT NULL THEN INSERT INTO {notes} (missed) VALUES (reason); RETURN NULL; END IF;
  IF gone THEN INSERT INTO {notes} ({keys}) VALUES ({old_key}); END IF;
  IF changed THEN INSERT INTO {notes} ({keys}) VALUES ({new_key}); END IF;
  RETURN NULL;
END)",
      fmt::arg("variables", variables), fmt::arg("notes", notes),
      fmt::arg("notes_literal", PostgresLiteral(notes)),
      fmt::arg("truncated", kMissedTruncation),
      fmt::arg("unreadable", kMissedRow), fmt::arg("keep_old", keep("old")),
      fmt::arg("keep_new", keep("new")),
      fmt::arg("key_differs", PostgresDiffers(watch.keys)),
      fmt::arg("differs",
               watch.watched.empty() ? "true" : PostgresDiffers(watch.watched)),
      fmt::arg("keys", ListOf(note_keys, "")),
      fmt::arg("old_key", ListOf(note_keys, "old_")),
      fmt::arg("new_key", ListOf(note_keys, "new_")));
}

// The watched table, or one of its partitions or children at any depth.
struct FamilyMember {
  // Quoted, and with its schema, so that no statement needs the search path.
  std::string name;
  std::string schema;
  std::string owner;
  // pg_class.relkind: "r" is a table, "p" partitioned, and "f" foreign.
  std::string kind;
  // A partition gets its row trigger from its parent. A child does not.
  bool partition = false;
  bool unlogged = false;
  // Our enabled triggers on it: "rows", "rows truncate" or none.
  std::string triggers;
  // Changes when one of them is altered.
  std::string trigger_version;
};

// The watched table comes first.
absl::StatusOr<std::vector<FamilyMember>> ListFamily(
    sql::Connection& database, const WatchedTable& watch) {
  DQ_ASSIGN(const auto rows,
            database.Fetch(fmt::format(R"(WITH RECURSIVE family(oid, root) AS (
  SELECT CAST(to_regclass({1}) AS oid), true
  UNION SELECT i.inhrelid, false FROM pg_inherits i JOIN family f ON f.oid = i.inhparent
    JOIN pg_class c ON c.oid = i.inhrelid AND (c.relispartition OR NOT {2}))
SELECT quote_ident(n.nspname), quote_ident(c.relname), quote_ident(pg_get_userbyid(c.relowner)),
  CAST(c.relkind AS text), c.relispartition, c.relpersistence = 'u', t.names, t.version
FROM family JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (
  SELECT string_agg(replace(tgname, '{0}_', ''), ' ' ORDER BY tgname) AS names,
    string_agg(CAST(xmin AS text), ' ' ORDER BY tgname) AS version
  FROM pg_trigger WHERE tgrelid = c.oid AND tgenabled = 'A'
    AND tgname IN ('{0}_rows', '{0}_truncate')) t
WHERE c.relpersistence <> 't' ORDER BY root DESC, c.oid)",
                                       watch.prefix, database.Placeholder(1),
                                       watch.is_one_of_many),
                           {std::string_view(watch.table.expression)}));
  std::vector<FamilyMember> family;
  family.reserve(rows.size());
  for (const sql::Connection::Row& row : rows) {
    family.push_back({.name = *row[0] + "." + *row[1],
                      .schema = *row[0],
                      .owner = *row[2],
                      .kind = *row[3],
                      .partition = row[4] == "true",
                      .unlogged = row[5] == "true",
                      .triggers = row[6].value_or(""),
                      .trigger_version = row[7].value_or("")});
  }
  if (family.empty() || (family[0].kind != "r" && family[0].kind != "p")) {
    return NotATable(watch);
  }
  return family;
}

// Appends the statements that create one trigger. ENABLE ALWAYS makes it fire
// for the changes that logical replication applies, too.
void AddPostgresTrigger(const WatchedTable& watch, const std::string& table,
                        const std::string& notes, bool for_rows,
                        std::vector<std::string>& statements) {
  const std::string name = watch.prefix + (for_rows ? "_rows" : "_truncate");
  statements.push_back(fmt::format(
      "CREATE TRIGGER {} AFTER {} ON {} FOR EACH {} EXECUTE FUNCTION {}()",
      name, for_rows ? "INSERT OR UPDATE OR DELETE" : "TRUNCATE", table,
      for_rows ? "ROW" : "STATEMENT", notes));
  statements.push_back(
      fmt::format("ALTER TABLE {} ENABLE ALWAYS TRIGGER {}", table, name));
}

// Returns the statements that depend on the job alone. They make the design.
std::vector<std::string> PostgresStatements(const WatchedTable& watch,
                                            const std::string& table,
                                            const std::string& notes) {
  std::vector<std::string> statements = {
      // A sequence would change the application's lastval(), so a note carries
      // its transaction's id. Keys are text, so that the notes depend on none
      // of the application's types and constraints.
      fmt::format("CREATE TABLE {} (txid bigint DEFAULT txid_current(), missed "
                  "integer, {})",
                  notes, ListOf(NoteKeys(watch), "", " text")),
      // Without this, deleting notes fails once a publication includes them.
      fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL", notes),
      // It runs as its owner, so the application needs no right on the notes.
      // The settings keep the application's from changing any value's text.
      fmt::format("CREATE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql "
                  "SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET "
                  "extra_float_digits = 3 SET DateStyle = 'ISO, YMD' SET "
                  "IntervalStyle = postgres SET lc_monetary FROM CURRENT AS {}",
                  notes, PostgresLiteral(TriggerFunctionBody(watch, notes))),
      fmt::format("REVOKE ALL ON FUNCTION {}() FROM PUBLIC", notes)};
  AddPostgresTrigger(watch, table, notes, /*for_rows=*/true, statements);
  AddPostgresTrigger(watch, table, notes, /*for_rows=*/false, statements);
  return statements;
}

std::vector<BlindSpot> FindBlindSpots(const std::vector<FamilyMember>& family,
                                      bool notes_are_unlogged) {
  std::vector<BlindSpot> spots;
  for (const FamilyMember& member : family) {
    if (member.kind == "f") {
      spots.push_back({member.name + " is a foreign table"});
    } else if (!member.triggers.starts_with("rows")) {
      spots.push_back({fmt::format("the trigger on {} is missing or is not "
                                   "enabled as ALWAYS",
                                   member.name),
                       /*fixed_by_install=*/true});
    } else if (member.unlogged && !notes_are_unlogged) {
      spots.push_back(
          {fmt::format("a crash would empty the unlogged table {} unnoticed",
                       member.name),
           /*fixed_by_install=*/true});
    }
  }
  return spots;
}

class PostgresTriggerDialect final : public TriggerDialect {
 public:
  absl::Status LimitLockWait(sql::Connection& database) const override {
    return database.Run(fmt::format("SET LOCAL lock_timeout = {}",
                                    absl::ToInt64Milliseconds(kLockWait)));
  }

  absl::StatusOr<TriggerStatus> Inspect(
      sql::Connection& database, const WatchedTable& watch) const override {
    DQ_ASSIGN(const auto family, ListFamily(database, watch));
    const FamilyMember& table = family[0];
    const std::string notes = table.schema + "." + watch.prefix;
    DQ_ASSIGN(const auto ours,
              FetchColumn(
                  database,
                  fmt::format("SELECT relpersistence = 'u' FROM "
                              "pg_class WHERE oid IN (to_regclass({}), "
                              "to_regclass({} || '_state'))",
                              database.Placeholder(1), database.Placeholder(2)),
                  {std::string_view(notes), std::string_view(notes)}));
    return TriggerStatus{
        .notes_table = notes,
        .state_table = notes + "_state",
        .enabled = table.triggers == "rows truncate" && ours.size() == 2,
        .design = HashDesign(PostgresStatements(watch, table.name, notes),
                             table.trigger_version),
        .legacy_design =
            HashDesign(LegacyPostgresStatements(watch, table.name, notes),
                       table.trigger_version),
        .legacy_faults =
            "They change what lastval() returns to the application, can fail "
            "its TRUNCATE, and can miss a change to a float",
        .blind_spots =
            FindBlindSpots(family, std::ranges::count(ours, "true") == 2)};
  }

  absl::Status Create(sql::Connection& database,
                      const WatchedTable& watch) const override {
    DQ_ASSIGN(const auto family, ListFamily(database, watch));
    const std::string notes = family[0].schema + "." + watch.prefix;
    std::vector<std::string> statements =
        PostgresStatements(watch, family[0].name, notes);
    for (const FamilyMember& member : family) {
      if (member.kind == "p") {
        // Creating a partition copies the trigger, which takes this right.
        statements.push_back(fmt::format("GRANT EXECUTE ON FUNCTION {}() TO {}",
                                         notes, member.owner));
      } else if (&member != family.data() && member.kind == "r" &&
                 !member.partition) {
        AddPostgresTrigger(watch, member.name, notes, /*for_rows=*/true,
                           statements);
      }
    }
    for (const std::string& statement : statements) {
      DQ_TRY(database.Run(statement));
    }
    DQ_ASSIGN(const TriggerStatus status, Inspect(database, watch));
    DQ_TRY(CreateStateTable(database, status));

    // A subscriber stops at a published table that it lacks, and unlogged
    // tables are never published. A crash empties them, which also tells us
    // that it has emptied an unlogged table of the application.
    DQ_ASSIGN(const auto publications,
              database.Fetch(fmt::format(
                  "SELECT 1 FROM pg_publication_tables WHERE tablename = '{}'",
                  watch.prefix)));
    if (!publications.empty() ||
        std::ranges::any_of(family, &FamilyMember::unlogged)) {
      for (const std::string& table : {notes, status.state_table}) {
        DQ_TRY(database.Run(fmt::format("ALTER TABLE {} SET UNLOGGED", table)));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> DropStatements(
      sql::Connection& database, const std::string& prefix) const override {
    // Dropping the function drops its triggers.
    return FetchColumn(
        database,
        fmt::format(
            "SELECT 'DROP FUNCTION ' || CAST(CAST(oid AS regprocedure) AS "
            "text) || ' CASCADE', 1 FROM pg_proc WHERE proname = '{0}' "
            "UNION ALL SELECT 'DROP TABLE ' || CAST(CAST(oid AS regclass) "
            "AS text), 2 FROM pg_class WHERE relname IN ('{0}', "
            "'{0}_state') ORDER BY 2",
            prefix));
  }

  absl::StatusOr<std::vector<std::string>> ListPrefixes(
      sql::Connection& database, const std::string& stem,
      size_t length) const override {
    return FetchColumn(
        database,
        fmt::format("SELECT DISTINCT left(name, {}) FROM (SELECT proname FROM "
                    "pg_proc UNION ALL SELECT relname FROM pg_class) o(name) "
                    "WHERE starts_with(name, '{}') ORDER BY 1",
                    length, stem));
  }

  absl::StatusOr<Notes> ReadNotes(sql::Connection& database,
                                  const std::string& notes_table,
                                  bool legacy) const override {
    if (legacy) {
      return ReadNumberedNotes(database, notes_table);
    }
    DQ_ASSIGN(const auto rows,
              database.Fetch(fmt::format(
                  "SELECT COUNT(*) > 0, COUNT(missed) > 0, bool_or(missed = "
                  "{}), CAST(txid_current_snapshot() AS text) FROM {}",
                  kMissedTruncation, notes_table)));
    const sql::Connection::Row& found = rows.at(0);
    // This read has seen all notes of the transactions that are visible in its
    // snapshot, and no others.
    return Notes{.any = found[0] == "true",
                 .incomplete = found[1] == "true",
                 .truncated = found[2] == "true",
                 .removal = fmt::format(
                     "DELETE FROM {} WHERE txid_visible_in_snapshot(txid, "
                     "(SELECT CAST(CAST({} AS text) AS txid_snapshot)))",
                     notes_table, database.Placeholder(1)),
                 .removal_width = 1,
                 .removal_arguments = {found[3].value_or("")}};
  }

  absl::StatusOr<NotedRows> SelectNotedRows(
      sql::Connection& database, const WatchedTable& watch,
      const std::string& notes_table, const Relation& rows,
      const std::vector<std::string>& keys) const override {
    DQ_ASSIGN(const auto columns,
              PostgresColumnTypes(database, watch.table.expression));
    std::map<std::string, std::string> types;
    for (const sql::Connection::Row& column : columns) {
      types[database.Quote(*column[0])] = *column[1];
    }
    const std::vector<std::string> note_keys = NoteKeys(watch);
    std::vector<std::string> texts;
    std::vector<std::string> values;
    std::string same_text;
    for (size_t i = 0; i < keys.size(); ++i) {
      // In legacy notes, the keys have the table's types.
      texts.push_back(
          fmt::format(R"(format('%s', {0}) COLLATE "C" AS {0})", note_keys[i]));
      values.push_back(fmt::format(R"(CAST({} COLLATE "default" AS {}) AS {})",
                                   note_keys[i], types[watch.keys[i]],
                                   keys[i]));
      same_text += fmt::format(
          R"( AND format('%s', t.{0}) COLLATE "C" = format('%s', r.{0}))",
          keys[i]);
    }
    const std::string noted = fmt::format(
        "(SELECT {} FROM (SELECT DISTINCT {} FROM {} WHERE {}) k)",
        ListOf(values, ""), ListOf(texts, ""), notes_table, NoteHasKey(watch));
    const std::string same_key =
        fmt::format("({}) = ({})", ListOf(keys, "t."), ListOf(keys, "r."));
    // The database may take 'abc' and 'ABC' for one key, but deltaq does not.
    // So a key counts as deleted unless a row spells it the same way.
    return NotedRows{
        .deleted =
            fmt::format("{} r WHERE NOT EXISTS (SELECT 1 FROM {} t WHERE {}{})",
                        noted, rows.expression, same_key, same_text),
        .present =
            fmt::format("{} r WHERE EXISTS (SELECT 1 FROM {} t WHERE {})",
                        rows.expression, noted, same_key)};
  }

  absl::StatusOr<CatalogHashes> HashCatalog(
      sql::Connection& database, const WatchedTable& watch,
      const Relation& rows,
      const std::vector<std::string>& columns) const override {
    return HashPostgresCatalog(database, watch, rows, columns);
  }
};

}  // namespace

const TriggerDialect& PostgresTriggers() {
  static const PostgresTriggerDialect dialect;
  return dialect;
}

}  // namespace deltaq::extract
