// Databases hold a hash of this text, so not one character of it may change.

#include "absl/strings/str_replace.h"
#include "client/extract/triggers_postgres.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

std::string LegacyFunctionBody(const WatchedTable& watch,
                               const std::string& notes) {
  const std::vector<std::string> note_keys = NoteKeys(watch);
  std::string keep_old;
  std::string keep_new;
  for (size_t i = 0; i < note_keys.size(); ++i) {
    keep_old +=
        fmt::format("old_key.{} := OLD.{}; ", note_keys[i], watch.keys[i]);
    keep_new +=
        fmt::format("new_key.{} := NEW.{}; ", note_keys[i], watch.keys[i]);
  }
  return fmt::format(
      R"(DECLARE old_key {0}; new_key {0};
  gone boolean := TG_OP = 'DELETE'; changed boolean := TG_OP = 'INSERT';
BEGIN
  IF TG_OP = 'TRUNCATE' THEN
    INSERT INTO {0} (missed) VALUES (1); RETURN NULL;
  END IF;
  BEGIN
    IF NOT changed THEN {1}END IF;
    IF NOT gone THEN {2}END IF;
    IF TG_OP = 'UPDATE' THEN gone := ROW({3})::text <> ROW({4})::text; changed := ROW({5})::text <> ROW({6})::text; END IF;
  EXCEPTION WHEN undefined_column OR datatype_mismatch OR data_exception THEN
    INSERT INTO {0} (missed) VALUES (2); RETURN NULL;
  END;
  IF gone THEN INSERT INTO {0} ({7}) VALUES ({8}); END IF;
  IF changed THEN INSERT INTO {0} ({7}) VALUES ({9}); END IF;
  RETURN NULL;
END)",
      notes, keep_old, keep_new, ListOf(watch.keys, "OLD."),
      ListOf(watch.keys, "NEW."), ListOf(watch.watched, "OLD."),
      ListOf(watch.watched, "NEW."), ListOf(note_keys, ""),
      ListOf(note_keys, "old_key."), ListOf(note_keys, "new_key."));
}

}  // namespace

std::vector<std::string> LegacyPostgresStatements(const WatchedTable& watch,
                                                  const std::string& table,
                                                  const std::string& notes) {
  std::vector<std::string> columns = NoteKeys(watch);
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i] = fmt::format("{} AS {}", watch.keys[i], columns[i]);
  }
  return {
      fmt::format("CREATE TABLE {} AS SELECT {} FROM {} r WHERE 1 = 0", notes,
                  ListOf(columns, "r."), table),
      fmt::format("ALTER TABLE {} ADD id bigint GENERATED ALWAYS AS IDENTITY "
                  "PRIMARY KEY, ADD missed integer",
                  notes),
      fmt::format("CREATE FUNCTION {}() RETURNS trigger LANGUAGE plpgsql "
                  "SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS "
                  "E'{}'",
                  notes,
                  absl::StrReplaceAll(LegacyFunctionBody(watch, notes),
                                      {{"'", "''"}, {"\\", "\\\\"}})),
      fmt::format("REVOKE ALL ON FUNCTION {}() FROM PUBLIC", notes),
      fmt::format("CREATE TRIGGER {}_rows AFTER INSERT OR UPDATE OR DELETE ON "
                  "{} FOR EACH ROW EXECUTE FUNCTION {}()",
                  watch.prefix, table, notes),
      fmt::format("ALTER TABLE {} ENABLE ALWAYS TRIGGER {}_rows", table,
                  watch.prefix),
      fmt::format("CREATE TRIGGER {}_truncate AFTER TRUNCATE ON {} FOR EACH "
                  "STATEMENT EXECUTE FUNCTION {}()",
                  watch.prefix, table, notes),
      fmt::format("ALTER TABLE {} ENABLE ALWAYS TRIGGER {}_truncate", table,
                  watch.prefix)};
}

}  // namespace deltaq::extract
