#include "client/sql/postgres_dependents.h"

#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

// The rows of pg_depend for one column. It takes the quoted table and the
// column's name as parameters.
constexpr std::string_view kUsesOfColumn = R"(
  SELECT d.classid, d.objid FROM pg_depend d
  JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
  WHERE d.refclassid = 'pg_class'::regclass
    AND a.attrelid = to_regclass(CAST(? AS text))
    AND a.attname = CAST(? AS text))";

// Selects the oid and name of each view over those uses, and why it cannot be
// created again. A view comes after those that it reads. Views can form a
// cycle, so the depth has a limit.
constexpr std::string_view kViewsOverUses = R"(
  WITH RECURSIVE views (oid, depth) AS (
    SELECT r.ev_class, 1 FROM ({}) u
    JOIN pg_rewrite r ON u.classid = 'pg_rewrite'::regclass AND r.oid = u.objid
    UNION
    SELECT r.ev_class, v.depth + 1 FROM views v
    JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass
      AND d.refobjid = v.oid AND d.classid = 'pg_rewrite'::regclass
    JOIN pg_rewrite r ON r.oid = d.objid
    WHERE r.ev_class <> v.oid AND v.depth < 100)
  SELECT c.oid::text, c.oid::regclass::text, CASE
    WHEN c.relkind = 'm' THEN 'is materialized'
    WHEN c.relpersistence = 't' THEN 'is temporary'
    WHEN NOT pg_has_role(c.relowner, 'USAGE')
      THEN 'belongs to ' || pg_get_userbyid(c.relowner)
    WHEN EXISTS (SELECT FROM pg_rewrite
                 WHERE ev_class = c.oid AND rulename <> '_RETURN')
      THEN 'has a rule' END
  FROM (SELECT oid, max(depth) AS depth FROM views GROUP BY oid) v
  JOIN pg_class c ON c.oid = v.oid ORDER BY v.depth, c.oid)";

// Selects the statements that create the view with a given oid, and then those
// that give it its attributes.
constexpr std::string_view kViewDefinition = R"(
  SELECT statement FROM pg_class c, LATERAL (
    SELECT 1, format('CREATE VIEW %s %s AS %s', c.oid::regclass,
        'WITH (' || array_to_string(c.reloptions, ', ') || ')',
        rtrim(pg_get_viewdef(c.oid), ';'))
    UNION ALL
    SELECT 2, format('ALTER VIEW %s OWNER TO %I', c.oid::regclass,
        pg_get_userbyid(c.relowner))
  ) s (step, statement) WHERE c.oid = {} ORDER BY step)";
constexpr std::string_view kViewAttributes = R"(
  SELECT statement FROM pg_class c, LATERAL (
    SELECT format('GRANT %s %s ON %s TO %s %s', g.privilege_type, l.columns,
        c.oid::regclass,
        CASE WHEN g.grantee = 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END,
        CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (SELECT '', coalesce(c.relacl, acldefault('r', c.relowner))
          UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute
          WHERE attrelid = c.oid) l (columns, acl), aclexplode(l.acl) g
    UNION ALL
    SELECT format('COMMENT ON %s %s%s IS %L',
        CASE WHEN d.objsubid = 0 THEN 'VIEW' ELSE 'COLUMN' END, c.oid::regclass,
        '.' || quote_ident(a.attname), d.description)
    FROM pg_description d
    LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.objsubid
    WHERE d.classoid = 'pg_class'::regclass AND d.objoid = c.oid
    UNION ALL
    SELECT format('ALTER VIEW %s ALTER %I SET DEFAULT %s', c.oid::regclass,
        a.attname, pg_get_expr(d.adbin, c.oid))
    FROM pg_attrdef d
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.adnum
    WHERE d.adrelid = c.oid
    UNION ALL
    SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid
  ) s (statement) WHERE c.oid = {})";

// A new view has the grants of ALTER DEFAULT PRIVILEGES, which the old one may
// have lacked. This takes the view's name as its parameter.
constexpr std::string_view kRevocations = R"(
  SELECT DISTINCT format('REVOKE ALL ON %s FROM %s', c.oid::regclass,
      CASE WHEN g.grantee = 0 THEN 'PUBLIC' ELSE g.grantee::regrole::text END)
  FROM pg_class c, aclexplode(c.relacl) g
  WHERE c.oid = to_regclass(CAST(? AS text)))";

// Selects each trigger's name, the statement that drops it, and those that
// create it again.
constexpr std::string_view kTriggersOverUses = R"(
  SELECT t.tgname::text,
    format('DROP TRIGGER %I ON %s', t.tgname, t.tgrelid::regclass),
    pg_get_triggerdef(t.oid),
    format('ALTER TABLE %s %s TRIGGER %I', t.tgrelid::regclass,
        CASE t.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
        WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE' END, t.tgname),
    format('COMMENT ON TRIGGER %I ON %s IS %L', t.tgname, t.tgrelid::regclass,
        obj_description(t.oid, 'pg_trigger'))
  FROM pg_trigger t WHERE NOT t.tgisinternal AND t.oid IN (
    SELECT objid FROM ({}) u WHERE classid = 'pg_trigger'::regclass))";

using DependentRows = std::vector<Connection::Row>;

struct DependentView {
  // Quoted, and with its schema if that is needed.
  std::string name;
  DependentRows definition;
  DependentRows attributes;
};

absl::StatusOr<DependentRows> FindDependents(Connection& db,
                                             std::string_view query,
                                             const TableName& table,
                                             const std::string& column) {
  return db.Fetch(
      WithPlaceholders(db, fmt::format(fmt::runtime(query), kUsesOfColumn)),
      {QuoteTable(db, table), column});
}

absl::Status RunEachRow(Connection& db, const DependentRows& statements) {
  for (const Connection::Row& row : statements) {
    DQ_TRY(db.Run(*row[0]));
  }
  return absl::OkStatus();
}

absl::Status RecreateView(Connection& db, const DependentView& view) {
  DQ_TRY(RunEachRow(db, view.definition));
  DQ_ASSIGN(const DependentRows revocations,
            db.Fetch(WithPlaceholders(db, kRevocations), {view.name}));
  DQ_TRY(RunEachRow(db, revocations));
  return RunEachRow(db, view.attributes);
}

absl::StatusOr<std::vector<DependentView>> SaveViews(
    Connection& db, const TableName& table, const std::string& column) {
  DQ_ASSIGN(const DependentRows rows,
            FindDependents(db, kViewsOverUses, table, column));
  std::vector<DependentView> views;
  std::vector<std::string> obstacles;
  for (const Connection::Row& row : rows) {
    if (row[2]) {
      obstacles.push_back(fmt::format("{} {}", *row[1], *row[2]));
      continue;
    }
    DependentView& view = views.emplace_back(DependentView{*row[1]});
    DQ_ASSIGN(view.definition, db.Fetch(fmt::format(kViewDefinition, *row[0])));
    DQ_ASSIGN(view.attributes, db.Fetch(fmt::format(kViewAttributes, *row[0])));
  }
  if (!obstacles.empty()) {
    return Error(
        Reason::kIncompatibleChange,
        fmt::format("the loader cannot create these views of it again: {}",
                    fmt::join(obstacles, ", ")));
  }
  return views;
}

}  // namespace

absl::Status RetypeUnderDependents(Connection& db, const TableName& table,
                                   const std::string& column,
                                   const std::string& statement) {
  DQ_ASSIGN(const auto views, SaveViews(db, table, column));
  DQ_ASSIGN(const DependentRows triggers,
            FindDependents(db, kTriggersOverUses, table, column));
  for (size_t i = views.size(); i > 0; --i) {
    const std::string& name = views[i - 1].name;
    DQ_TRY(Explained(db.Run("DROP VIEW " + name), "view " + name + " uses it"));
  }
  for (const Connection::Row& trigger : triggers) {
    DQ_TRY(db.Run(*trigger[1]));
  }
  DQ_TRY(db.Run(statement));
  for (const Connection::Row& trigger : triggers) {
    for (size_t i = 2; i < trigger.size(); ++i) {
      DQ_TRY(Explained(db.Run(*trigger[i]),
                       "trigger " + *trigger[0] + " cannot be created again"));
    }
  }
  for (const DependentView& view : views) {
    DQ_TRY(Explained(RecreateView(db, view),
                     "view " + view.name + " cannot be created again"));
  }
  return absl::OkStatus();
}

absl::Status CheckNoViewUses(Connection& db, const TableName& table,
                             const std::string& column) {
  DQ_ASSIGN(const DependentRows views,
            FindDependents(db, kViewsOverUses, table, column));
  std::vector<std::string> names;
  for (const Connection::Row& view : views) {
    names.push_back(*view[1]);
  }
  return names.empty() ? absl::OkStatus()
                       : Error(Reason::kIncompatibleChange,
                               fmt::format("these views use it: {}",
                                           fmt::join(names, ", ")));
}

}  // namespace deltaq::sql
