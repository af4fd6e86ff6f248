#include <algorithm>

#include "base/try.h"
#include "client/extract/source_dialect.h"
#include "client/extract/triggers.h"
#include "client/sql/declared_type.h"
#include "client/sql/native_types.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// A query's columns are in no catalog. pg_typeof names their types, but without
// lengths, so those come from the driver where it agrees on the type.
absl::Status CorrectQueryTypes(sql::Connection& database, Relation& query) {
  std::vector<std::string> aliases;
  std::vector<std::string> types;
  while (aliases.size() < query.columns.size()) {
    aliases.push_back(fmt::format("c{}", aliases.size()));
    // COALESCE turns a domain into the type under it.
    types.push_back(fmt::format("CAST(pg_typeof(COALESCE({}, NULL)) AS text)",
                                aliases.back()));
  }
  DQ_ASSIGN(
      const auto found,
      database.Fetch(fmt::format(
          "SELECT {} FROM (SELECT 1) one LEFT JOIN {} r({}) ON false",
          fmt::join(types, ", "), query.expression, fmt::join(aliases, ", "))));
  for (size_t i = 0; i < query.columns.size(); ++i) {
    sql::ResultColumn& column = query.columns[i];
    const std::string type = found.at(0).at(i).value_or("");
    // psqlODBC invents 28 digits for a numeric without a limit.
    const bool invented =
        !database.can_copy() && column.declared_type.starts_with("numeric(28,");
    if (invented || !column.declared_type.starts_with(type + "(")) {
      column = sql::DeclaredColumn(column.name, type);
    }
  }
  return absl::OkStatus();
}

class PostgresSourceDialect final : public SourceDialect {
 public:
  const TriggerDialect* triggers() const override {
    return &PostgresTriggers();
  }

  absl::Status ForbidHiddenRows(sql::Connection& database) const override {
    return database.Run("SET row_security = off");
  }

  // A name that does not exist as it is spelled is tried in lower case.
  absl::StatusOr<std::string> TableExpression(
      sql::Connection& database, std::string_view table) const override {
    DQ_ASSIGN(const std::string quoted,
              SourceDialect::TableExpression(database, table));
    DQ_ASSIGN(const auto found,
              database.Fetch(
                  fmt::format("SELECT CAST(COALESCE(to_regclass({}), "
                              "to_regclass(lower({}))) AS text)",
                              database.Placeholder(1), database.Placeholder(2)),
                  {std::string_view(quoted), std::string_view(quoted)}));
    return found.at(0).at(0).value_or(quoted);
  }

  // libpq knows other types only by number, and psqlODBC invents lengths.
  absl::Status CorrectTypes(sql::Connection& database,
                            Relation& relation) const override {
    if (relation.is_query) {
      return CorrectQueryTypes(database, relation);
    }
    DQ_ASSIGN(const auto types,
              PostgresColumnTypes(database, relation.expression));
    for (const sql::Connection::Row& type : types) {
      const auto column = std::ranges::find(
          relation.columns, type[0].value_or(""), &sql::ResultColumn::name);
      if (column != relation.columns.end()) {
        *column = sql::DeclaredColumn(column->name, type[1].value_or(""));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> PrimaryKey(
      sql::Connection& database, const Relation& table) const override {
    return FetchColumn(
        database,
        fmt::format("SELECT a.attname FROM pg_constraint k JOIN pg_attribute a "
                    "ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey) "
                    "WHERE k.contype = 'p' AND k.conrelid = to_regclass({})",
                    database.Placeholder(1)),
        {std::string_view(table.expression)});
  }

  bool has_extended_values() const override { return true; }

  absl::StatusOr<std::vector<std::string>> CatalogTypes(
      sql::Connection& database, const Relation& relation) const override {
    if (!relation.is_query) {
      DQ_ASSIGN(const auto columns,
                PostgresColumnTypes(database, relation.expression));
      return TypesOfColumns(relation, columns);
    }
    // A query's types may lack their lengths, and these would then mean 1.
    std::vector<std::string> types = TypesOfColumns(relation, {});
    for (std::string& type : types) {
      if (type == "bit" || type == "character" || type == "bit[]" ||
          type == "character[]") {
        type.clear();
      }
    }
    return types;
  }

  std::string SelectAsText(const std::string& name) const override {
    return sql::PostgresText(name);
  }

  // Money is a count of cents in 64 bits.
  std::optional<FieldType> FieldTypeOf(
      const sql::ResultColumn& column) const override {
    return column.declared_type == "money"
               ? FieldType{FieldType::Kind::kDecimal, 19, 2}
               : column.type;
  }

  ExactSelection SelectExactly(const std::string& name,
                               const sql::ResultColumn& column,
                               FieldType::Kind target) const override {
    using Kind = FieldType::Kind;
    const std::string& type = column.declared_type;
    // psqlODBC turns infinity into zeros, and drops the "BC" of a date and the
    // fraction of a time.
    if (column.type &&
        (column.type->kind == Kind::kDate || column.type->kind == Kind::kTime ||
         column.type->kind == Kind::kTimestamp)) {
      return {fmt::format("CAST({} AS text)", name)};
    }
    const bool numeric = target == Kind::kInt || target == Kind::kDecimal ||
                         target == Kind::kFloat;
    // As text, money has a currency sign and the locale's separators.
    if (numeric && type == "money") {
      return {fmt::format("CAST({} AS numeric)", name)};
    }
    // The text of a bit string would pass for a decimal number.
    if (numeric && (type == "bit" || type.starts_with("bit(") ||
                    type.starts_with("bit varying"))) {
      return {fmt::format(
          "(SELECT trunc(SUM(get_bit({0}, i) * power(2.0, length({0}) - 1 - "
          "i))) FROM generate_series(0, length({0}) - 1) i)",
          name)};
    }
    return {name};
  }

  // A standby's data is as old as the last commit that it has replayed.
  absl::StatusOr<absl::Time> DataTime(sql::Connection& database,
                                      absl::TimeZone local) const override {
    DQ_ASSIGN(const auto standby,
              database.Fetch("SELECT pg_last_xact_replay_timestamp() WHERE "
                             "pg_is_in_recovery()"));
    if (standby.empty()) {
      return SourceDialect::DataTime(database, local);
    }
    if (!standby[0][0]) {
      return Error(Reason::kUnsupported,
                   "the database is a standby that has replayed no commit "
                   "since it started, so the age of its data is unknown; wait "
                   "for a commit on the primary, or read from the primary");
    }
    return FetchTime(database,
                     "SELECT LEAST(pg_last_xact_replay_timestamp(), now())",
                     absl::UTCTimeZone());
  }

  absl::StatusOr<std::string> WhyDataMayLag(
      sql::Connection& database) const override {
    DQ_ASSIGN(
        const auto reasons,
        FetchColumn(
            database,
            fmt::format(
                "{} SELECT CAST(CAST(c.oid AS regclass) AS text) || CASE "
                "c.relkind WHEN 'm' THEN ' is a materialized view' ELSE ' is "
                "filled by logical replication' END FROM used JOIN pg_class c "
                "USING (oid) WHERE c.relkind = 'm' OR c.oid IN (SELECT srrelid "
                "FROM pg_subscription_rel) ORDER BY c.oid LIMIT 1",
                kWithUsedRelations)));
    return reasons.empty() ? "" : reasons[0];
  }
};

}  // namespace

const SourceDialect& PostgresSource() {
  static const PostgresSourceDialect dialect;
  return dialect;
}

absl::StatusOr<std::vector<sql::Connection::Row>> PostgresColumnTypes(
    sql::Connection& database, const std::string& table_expression) {
  return database.Fetch(
      fmt::format(
          "WITH RECURSIVE c(name, type, modifier) AS (SELECT attname, "
          "atttypid, atttypmod FROM pg_attribute WHERE attrelid = "
          "to_regclass({}) AND attnum > 0 AND NOT attisdropped UNION ALL "
          "SELECT c.name, t.typbasetype, t.typtypmod FROM c JOIN pg_type t ON "
          "t.oid = c.type AND t.typtype = 'd') SELECT c.name, "
          "format_type(c.type, c.modifier) FROM c JOIN pg_type t ON t.oid = "
          "c.type AND t.typtype <> 'd'",
          database.Placeholder(1)),
      {std::string_view(table_expression)});
}

}  // namespace deltaq::extract
