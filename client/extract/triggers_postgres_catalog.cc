// DDL changes values without firing a trigger. This file lists the rows of
// PostgreSQL's catalog that such DDL must write. A row's xmin is the
// transaction that last wrote it, so it also reveals a change that was undone
// again.

#include <algorithm>

#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "client/extract/triggers_postgres.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// Continues kWithUsedRelations. Each row is a kind, a name and a version.
// `columns` leaves out partitions and children, which follow their parent.
// `types` holds the columns' types and all types that those are built from.
constexpr std::string_view kCatalogQuery = R"({with_used},
columns AS (
  SELECT a.xmin AS version, a.* FROM pg_attribute a JOIN used ON used.oid = a.attrelid
  WHERE a.attnum > 0 AND NOT a.attisdropped AND NOT EXISTS (
    SELECT 1 FROM pg_inherits i JOIN used u ON u.oid = i.inhparent WHERE i.inhrelid = a.attrelid)),
types(oid) AS (
  SELECT atttypid FROM columns
  UNION
  SELECT part.oid FROM types JOIN pg_type t USING (oid), LATERAL (
    SELECT t.typbasetype UNION ALL SELECT t.typelem
    UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
    UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0) part(oid))
SELECT 'column', CAST(attname AS text), concat_ws(' ', attrelid, attnum, version) FROM columns
UNION ALL SELECT 'partition', '', concat_ws(' ', c.oid, c.relfilenode, i.xmin)
  FROM used JOIN pg_class c USING (oid) JOIN pg_inherits i ON i.inhrelid = c.oid
UNION ALL SELECT 'table', '', concat_ws(' ', c.oid, c.relfilenode, c.relrowsecurity, c.relforcerowsecurity)
  FROM used JOIN pg_class c USING (oid)
UNION ALL SELECT 'label', '', concat_ws(' ', e.oid, e.xmin)
  FROM pg_enum e JOIN types ON types.oid = e.enumtypid
UNION ALL SELECT 'attribute', '', concat_ws(' ', a.attrelid, a.attnum, a.xmin)
  FROM types JOIN pg_type t USING (oid) JOIN pg_attribute a ON a.attrelid = t.typrelid
UNION ALL SELECT 'view', '', concat_ws(' ', w.oid, w.xmin)
  FROM pg_rewrite w JOIN used ON used.oid = w.ev_class
UNION ALL SELECT 'policy', '', concat_ws(' ', p.oid, p.xmin)
  FROM pg_policy p JOIN used ON used.oid = p.polrelid
UNION ALL SELECT 'trigger', '', concat_ws(' ', g.oid, g.xmin, f.xmin)
  FROM pg_trigger g JOIN used ON used.oid = g.tgrelid JOIN pg_proc f ON f.oid = g.tgfoid
  WHERE f.proname = '{prefix}'
UNION ALL SELECT 'notes', '', concat_ws(' ', c.xmin, n.xmin)
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relname = '{prefix}'
UNION ALL SELECT 'function', '', concat_ws(' ', f.oid, f.xmin)
  FROM pg_proc f JOIN pg_namespace n ON n.oid = f.pronamespace
  WHERE {computed} AND f.oid >= 16384 AND f.prorettype <> CAST('trigger' AS regtype)
    AND left(n.nspname, 3) <> 'pg_'
ORDER BY 1, 2, 3)";

// Takes the place of kWithUsedRelations in a transaction that also reads other
// tables.
constexpr std::string_view kWithOneTable =
    "WITH RECURSIVE used(oid) AS (SELECT CAST(to_regclass({}) AS oid) UNION "
    "SELECT c.oid FROM pg_inherits i JOIN used u ON u.oid = i.inhparent JOIN "
    "pg_class c ON c.oid = i.inhrelid AND c.relispartition)";

}  // namespace

absl::StatusOr<CatalogHashes> HashPostgresCatalog(
    sql::Connection& database, const WatchedTable& watch, const Relation& rows,
    const std::vector<std::string>& columns) {
  // A view or a query may compute its values from any column and any function.
  const bool computed = rows.expression != watch.table.expression;
  std::string with_used(kWithUsedRelations);
  sql::Parameters parameters;
  if (watch.is_one_of_many) {
    with_used = fmt::format(kWithOneTable, database.Placeholder(1));
    parameters.emplace_back(std::string_view(watch.table.expression));
  }
  DQ_ASSIGN(const auto entries,
            database.Fetch(
                fmt::format(kCatalogQuery, fmt::arg("with_used", with_used),
                            fmt::arg("prefix", watch.prefix),
                            fmt::arg("computed", computed)),
                parameters));
  const auto is_used = [&](const std::string& column) {
    return computed || std::ranges::count(columns, column) > 0 ||
           std::ranges::count(watch.watched, column) > 0;
  };
  std::string definitions;
  std::string partitions;
  for (const sql::Connection::Row& entry : entries) {
    const std::string kind = entry[0].value_or("");
    if (kind != "column" || is_used(database.Quote(entry[1].value_or("")))) {
      (kind == "partition" ? partitions : definitions) +=
          fmt::format("{} {}\n", kind, entry[2].value_or(""));
    }
  }
  return CatalogHashes{ShortHash(definitions), ShortHash(partitions)};
}

}  // namespace deltaq::extract
