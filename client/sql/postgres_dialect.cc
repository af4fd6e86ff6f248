#include "absl/strings/match.h"
#include "base/try.h"
#include "client/sql/dialect.h"
#include "client/sql/drivers.h"
#include "client/sql/native_types.h"
#include "client/sql/postgres_dependents.h"
#include "client/sql/postgres_session.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::sql {
namespace {

// Returns an expression for the table's oid. It takes one parameter, "?", which
// must be QuoteTable of the table.
std::string_view PostgresTableOid(const TableName& table) {
  return table.schema.empty() ? "to_regclass(quote_ident(current_schema()) || "
                                "'.' || CAST(? AS text))"
                              : "to_regclass(CAST(? AS text))";
}

// Every change of the table `t` or of one of its columns writes a row of the
// catalog anew, and so gives it another xmin.
constexpr std::string_view kPostgresTableStamp =
    "t.oid, t.xmin, ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = t.oid "
    "AND attnum > 0)";

class Postgres final : public Dialect {
 public:
  Postgres()
      : Dialect(
            {.product = Product::kPostgres,
             .transactional_ddl = true,
             .case_sensitive_columns = true,
             .reaches_other_schemas = true,
             .savepoints_release_locks = true,
             .native_timestamps = true,
             .has_upsert = true,
             .text_holds_nul = false,
             .odbc = {.options =
                          ";UseDeclareFetch=1;Fetch=1000;BoolsAsChar=0;"
                          "TrueIsMinus1=0;LFConversion=0;ByteaAsLongVarBinary=1"
                          // Otherwise the driver sets and releases savepoints
                          // of its own, and ours with them.
                          ";Protocol=7.4-1",
                      .repeatable_read_is_snapshot = true}}) {}

  absl::Status SetUpSession(Connection& db) const override {
    return db.Fetch(kPostgresSpellings).status();
  }

  // A table that is rewritten, truncated or created after a transaction began
  // looks empty to that transaction. The transaction's locks name the tables
  // that it has read. pg_class shows each table's file as it was at the start,
  // and pg_relation_filenode shows it as it is now.
  absl::Status CheckConsistentRead(Connection& db) const override {
    DQ_ASSIGN(
        const auto replaced,
        db.Fetch("SELECT CAST(CAST(l.relation AS regclass) AS text) FROM "
                 "pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation WHERE "
                 "l.pid = pg_backend_pid() AND l.locktype = 'relation' AND "
                 "(c.oid IS NULL OR (c.relkind IN ('r', 'm') AND c.relfilenode "
                 "NOT IN (0, pg_relation_filenode(c.oid))))"));
    if (replaced.empty()) {
      return absl::OkStatus();
    }
    return DatabaseError(Trouble::kBusy,
                         replaced[0][0].value_or("a table") +
                             " was replaced while it was being read");
  }

  std::string TypeName(const ColumnDef& column) const override {
    if (!column.native_type.empty()) {
      return column.native_type;
    }
    return NameType(
        column.type,
        {.text = "TEXT",
         .integer = "BIGINT",
         .real = "DOUBLE PRECISION",
         .boolean = "BOOLEAN",
         .date = "DATE",
         .time = "TIME",
         .timestamp = column.type.local ? "TIMESTAMP" : "TIMESTAMPTZ",
         .bytes = "BYTEA"});
  }

  // Numbers go as text too, which PostgreSQL parses as the column's type.
  absl::StatusOr<Parameter> ToParameter(
      const ColumnDef& column, const Value& value,
      std::deque<std::string>& texts) const override {
    if (IsNull(value) || std::holds_alternative<std::string_view>(value)) {
      return Dialect::ToParameter(column, value, texts);
    }
    AppendText(column.type, value, texts.emplace_back());
    return Parameter(texts.back());
  }

  // ODBC drivers convert most types, but they leave text alone.
  std::string SelectExactly(const Connection& db,
                            const ColumnDef& column) const override {
    const std::string name = db.Quote(column.name);
    if (!column.native_type.empty()) {
      return PostgresText(name);
    }
    return column.type.kind == FieldType::Kind::kBytes
               ? name
               : fmt::format("CAST({} AS TEXT)", name);
  }

  // Without the alias, a table called "excluded" would be ambiguous.
  std::string Upsert(const Connection& db, const TableDef& table,
                     std::string_view rows) const override {
    return fmt::format(
        "INSERT INTO {} AS target ({}) {} ON CONFLICT ({}) DO UPDATE SET {}",
        QuoteTable(db, table.name), ColumnList(db, table.columns), rows,
        ColumnList(db, KeyColumns(table)),
        UpsertAssignments(db, table, "target.{}", "EXCLUDED.{}"));
  }

  absl::StatusOr<std::vector<ResultColumn>> ListColumns(
      Connection& db, const TableName& table) const override {
    return QueryColumns(
        db,
        fmt::format(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attnum > 0 AND NOT attisdropped AND attrelid = {}",
            PostgresTableOid(table)),
        QuoteTable(db, table));
  }

  // The statement locks the table before it takes its snapshot of the catalog.
  absl::StatusOr<std::optional<std::string>> LockTable(
      Connection& db, const TableName& table) const override {
    const std::string name = QuoteTable(db, table);
    DQ_ASSIGN(
        const auto rows,
        db.Fetch(
            fmt::format(
                "SELECT concat_ws(' ', {}, ARRAY(SELECT xmin FROM "
                "pg_constraint WHERE conrelid = t.oid)) FROM pg_class t "
                "WHERE t.oid = {} AND NOT EXISTS (SELECT FROM {} WHERE false)",
                kPostgresTableStamp,
                WithPlaceholders(db, PostgresTableOid(table)), name),
            {name}));
    return rows.empty() ? std::nullopt : rows[0][0];
  }

  // An older read would also show an enum's labels under their new names.
  absl::StatusOr<std::string> DescribeStorage(
      Connection& db, const TableName& table) const override {
    const std::string query = fmt::format(
        "SELECT concat_ws(' ', {}, ARRAY(SELECT e.xmin FROM pg_attribute a "
        "JOIN pg_type y ON y.oid = a.atttypid JOIN pg_enum e ON e.enumtypid IN "
        "(y.oid, y.typelem, y.typbasetype) WHERE a.attrelid = t.oid ORDER BY "
        "e.oid)) FROM pg_class t WHERE t.oid = {}",
        kPostgresTableStamp, PostgresTableOid(table));
    DQ_ASSIGN(const auto rows,
              db.Fetch(WithPlaceholders(db, query), {QuoteTable(db, table)}));
    return rows.empty() ? "" : rows[0][0].value_or("");
  }

  absl::StatusOr<bool> LimitLockWaits(Connection& db) const override {
    DQ_ASSIGN(const auto changed,
              db.Fetch("SELECT set_config('lock_timeout', '5s', false) WHERE "
                       "current_setting('lock_timeout') = '0'"));
    return !changed.empty();
  }

  // The other schemas stay on the path, for the sake of users' triggers.
  absl::Status UseSchema(Connection& db,
                         const std::string& schema) const override {
    DQ_TRY(
        db.Fetch(WithPlaceholders(db,
                                  "SELECT set_config('search_path', concat_ws("
                                  "', ', CAST(? AS text), nullif(nullif("
                                  "current_setting('search_path'), ''), "
                                  "'\"\"')), false)"),
                 {db.Quote(schema)})
            .status());
    DQ_ASSIGN(const std::string current, CurrentSchema(db));
    if (current == schema) {
      return absl::OkStatus();
    }
    return Error(
        Reason::kInvalidArgument,
        fmt::format("schema {} does not exist, or this user may not use "
                    "it. Create it with CREATE SCHEMA {}",
                    schema, db.Quote(schema)));
  }

  absl::StatusOr<std::string> CurrentSchema(Connection& db) const override {
    DQ_ASSIGN(const auto rows,
              db.Fetch("SELECT CAST(current_schema() AS text)"));
    return rows[0][0].value_or("");
  }

  // IF NOT EXISTS would need the right to create a schema even if it exists.
  absl::Status CreateSchema(Connection& db,
                            const std::string& schema) const override {
    DQ_ASSIGN(const auto found,
              db.Fetch(WithPlaceholders(db,
                                        "SELECT 1 FROM pg_namespace WHERE "
                                        "nspname = CAST(? AS name)"),
                       {schema}));
    if (!found.empty()) {
      return absl::OkStatus();
    }
    const absl::Status created =
        db.Run("CREATE SCHEMA IF NOT EXISTS " + db.Quote(schema));
    if (MessageOf(created).find("pg_namespace_nspname_index") !=
        std::string_view::npos) {
      return DatabaseError(Trouble::kBusy,
                           "another session was creating schema " + schema);
    }
    return Explained(created, "cannot create schema " + schema,
                     "Let its owner run CREATE SCHEMA " + db.Quote(schema) +
                         ", and grant this user USAGE and CREATE on it");
  }

  absl::Status DropColumn(Connection& db, const TableName& table,
                          const std::string& column) const override {
    DQ_TRY(CheckNoViewUses(db, table, column));
    return Dialect::DropColumn(db, table, column);
  }

  // Every type can be cast to text and from text. An explicit cast to VARCHAR
  // would cut a long value without an error.
  absl::Status ConvertColumn(Connection& db, const TableName& table,
                             const ResultColumn& /*actual*/,
                             const ColumnDef& column) const override {
    const std::string type = TypeName(column);
    std::string value = fmt::format("CAST({} AS TEXT)", db.Quote(column.name));
    if (!absl::StartsWithIgnoreCase(type, "VARCHAR") &&
        (!type.starts_with("character") || type.ends_with("]"))) {
      value = fmt::format("CAST({} AS {})", value, type);
    }
    return RetypeUnderDependents(
        db, table, column.name,
        fmt::format("ALTER TABLE {} ALTER COLUMN {} TYPE {} USING {}",
                    QuoteTable(db, table), db.Quote(column.name), type, value));
  }

  absl::Status ReplaceKey(Connection& db, const TableName& table,
                          const std::vector<ColumnDef>& key) const override {
    const std::string query = fmt::format(
        "SELECT conname::text, attname::text FROM pg_constraint JOIN "
        "pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) WHERE "
        "contype = 'p' AND conrelid = {}",
        PostgresTableOid(table));
    DQ_ASSIGN(const auto old,
              db.Fetch(WithPlaceholders(db, query), {QuoteTable(db, table)}));
    const std::string alter = "ALTER TABLE " + QuoteTable(db, table);
    if (!old.empty()) {
      DQ_TRY(db.Run(alter + " DROP CONSTRAINT " + db.Quote(*old[0][0])));
    }
    for (const Connection::Row& row : old) {
      DQ_TRY(db.Run(
          fmt::format("{} ALTER {} DROP NOT NULL", alter, db.Quote(*row[1]))));
    }
    return key.empty() ? absl::OkStatus()
                       : db.Run(fmt::format("{} ADD PRIMARY KEY ({})", alter,
                                            ColumnList(db, key)));
  }

 private:
  absl::Status AlterColumnType(Connection& db, const TableName& table,
                               const ColumnDef& column) const override {
    return RetypeUnderDependents(
        db, table, column.name,
        fmt::format("ALTER TABLE {} ALTER COLUMN {} TYPE {}",
                    QuoteTable(db, table), db.Quote(column.name),
                    TypeName(column)));
  }

  // A published table without a primary key, such as a cube, refuses every
  // DELETE and UPDATE until it has a replica identity.
  absl::Status AllowChangingRows(Connection& db,
                                 const TableName& table) const override {
    const std::string query = fmt::format(
        "SELECT 1 FROM pg_class t JOIN pg_publication_tables p ON p.tablename "
        "= t.relname AND p.schemaname = (SELECT nspname FROM pg_namespace "
        "WHERE oid = t.relnamespace) WHERE t.oid = {} AND "
        "t.relreplident = 'd' AND NOT EXISTS (SELECT 1 FROM pg_index WHERE "
        "indrelid = t.oid AND indisprimary)",
        PostgresTableOid(table));
    DQ_ASSIGN(const auto published,
              db.Fetch(WithPlaceholders(db, query), {QuoteTable(db, table)}));
    if (!published.empty()) {
      DQ_TRY(db.Run(fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL",
                                QuoteTable(db, table))));
    }
    return absl::OkStatus();
  }

  absl::Status InspectExisting(Connection& db, const TableDef& table,
                               TableInfo& info) const override {
    const std::string query = fmt::format(
        "SELECT (SELECT min(conname::text) FROM pg_constraint WHERE conrelid = "
        "t.oid AND strpos(conname, '{0}') > 0 AND strpos(conname, '{0}_for_') "
        "= 0),"
        " t.relpersistence::text,"
        " (SELECT min(a.attname::text) FROM pg_index i"
        " JOIN pg_attribute a ON a.attrelid = t.oid AND a.attnum = ANY "
        "(i.indkey)"
        " JOIN pg_collation c ON c.oid = a.attcollation"
        " WHERE i.indrelid = t.oid AND i.indisprimary AND NOT "
        "c.collisdeterministic),"
        " (SELECT count(*) FROM pg_index WHERE indrelid = t.oid AND "
        "indisunique)"
        " FROM pg_class t WHERE t.oid = {1}",
        MarkOf(table), PostgresTableOid(table.name));
    DQ_ASSIGN(const auto rows, db.Fetch(WithPlaceholders(db, query),
                                        {QuoteTable(db, table.name)}));
    for (const Connection::Row& row : rows) {
      info.marked = row[0].has_value();
      info.lacks_key = row[3] == "0";
      if (row[1] == "u") {
        info.defect =
            "is unlogged, so a crash of the database would empty it. "
            "Change it with ALTER TABLE ... SET LOGGED";
      } else if (row[2]) {
        info.defect = fmt::format(
            "compares its key column {} by a nondeterministic collation, which "
            "treats different keys as one. Give it the default collation",
            *row[2]);
      }
    }
    return absl::OkStatus();
  }

  bool AltersValues(std::string_view declared_type) const override {
    const auto is = [&](std::string_view start) {
      return declared_type.starts_with(start);
    };
    return is("real") || is("character(") || is("name") ||
           (is("timestamp(") && !is("timestamp(6)"));
  }
};

}  // namespace

const Dialect& PostgresDialect() {
  static const Postgres dialect;
  return dialect;
}

}  // namespace deltaq::sql
