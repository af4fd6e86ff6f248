#include "client/extract/source_dialect.h"

#include <algorithm>

#include "base/try.h"
#include "client/extract/triggers.h"
#include "client/sql/declared_type.h"
#include "client/sql/dialect.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"
#include "model/text/time_spelling.h"

namespace deltaq::extract {
namespace {

class SqliteSourceDialect final : public SourceDialect {
 public:
  const TriggerDialect* triggers() const override { return &SqliteTriggers(); }

  bool enforces_types() const override { return false; }

  absl::StatusOr<std::vector<std::string>> PrimaryKey(
      sql::Connection& database, const Relation& table) const override {
    return FetchColumn(database,
                       "SELECT name FROM pragma_table_info(?) WHERE pk",
                       {std::string_view(table.name)});
  }
};

class MariadbSourceDialect final : public SourceDialect {
 public:
  bool has_zero_dates() const override { return true; }

  // Unlike a DATETIME, a TIMESTAMP is an instant. It arrives in the session's
  // zone, which is UTC.
  absl::Status CorrectTypes(sql::Connection& /*database*/,
                            Relation& relation) const override {
    for (sql::ResultColumn& column : relation.columns) {
      if (column.declared_type == "timestamp") {
        column.declared_type = "timestamp with time zone";
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::string>> PrimaryKey(
      sql::Connection& database, const Relation& table) const override {
    constexpr size_t kIndexName = 2;
    constexpr size_t kColumnName = 4;
    DQ_ASSIGN(const auto parts,
              database.Fetch("SHOW KEYS FROM " + table.expression));
    std::vector<std::string> key;
    for (const sql::Connection::Row& part : parts) {
      if (part.at(kIndexName) == "PRIMARY") {
        key.push_back(part.at(kColumnName).value_or(""));
      }
    }
    return key;
  }

  // The driver reports a query's types without their precision, so they count
  // as unknown.
  absl::StatusOr<std::vector<std::string>> CatalogTypes(
      sql::Connection& database, const Relation& relation) const override {
    if (relation.is_query) {
      return std::vector<std::string>(relation.columns.size());
    }
    DQ_ASSIGN(const auto columns,
              database.Fetch("SHOW COLUMNS FROM " + relation.expression));
    return TypesOfColumns(relation, columns);
  }

  sql::ResultColumn ColumnOf(std::string name,
                             std::string_view type) const override {
    if (type.starts_with("timestamp")) {
      type = "timestamp with time zone";
    } else if (type.starts_with("bigint") &&
               type.find("unsigned") != std::string_view::npos) {
      type = "bigint unsigned";
    } else if (text::IsOneOf(type, {"point", "linestring", "polygon",
                                    "multipoint", "multilinestring",
                                    "multipolygon", "geometrycollection"})) {
      type = "geometry";
    }
    return sql::DeclaredColumn(std::move(name), type);
  }

  std::optional<FieldType> FieldTypeOf(
      const sql::ResultColumn& column) const override {
    using Kind = FieldType::Kind;
    const std::string& type = column.declared_type;
    // These two reach 2^64 - 1, which an int cannot hold.
    if (type == "bigint unsigned" || type == "bit(64)") {
      return FieldType{Kind::kDecimal, 20, 0};
    }
    if (type == "geometry") {
      return FieldType{Kind::kBytes};
    }
    if (type.starts_with("bit(")) {
      return FieldType{type == "bit(1)" ? Kind::kBool : Kind::kInt};
    }
    return column.type;
  }

  ExactSelection SelectExactly(const std::string& name,
                               const sql::ResultColumn& column,
                               FieldType::Kind target) const override {
    // As text, a FLOAT has only six digits.
    if (column.declared_type.starts_with("float")) {
      return {name + " + 0e0", /*widened_float=*/true};
    }
    // A BIT(n) arrives as bytes. The driver reads a BIT(1) as a boolean, and a
    // text field gets it as "true" or "false".
    const bool flag_as_text =
        column.declared_type == "bit(1)" && target == FieldType::Kind::kText;
    if (column.declared_type.starts_with("bit(") && !flag_as_text &&
        target != FieldType::Kind::kBytes) {
      return {fmt::format("CAST({} AS UNSIGNED)", name)};
    }
    return {name};
  }

  absl::StatusOr<std::string> WhyDataMayLag(
      sql::Connection& database) const override {
    auto signs = database.Fetch("SHOW ALL SLAVES STATUS");
    if (!signs.ok()) {
      // That takes a privilege, and MySQL lacks it. Every user can see whether
      // replication runs, or has run.
      signs = database.Fetch(
          "SHOW GLOBAL STATUS WHERE Variable_name IN ('Slave_running', "
          "'Slaves_running') AND Value NOT IN ('OFF', '0')");
      if (signs.ok() && signs->empty()) {
        signs = database.Fetch(
            "SHOW GLOBAL VARIABLES WHERE Variable_name = 'gtid_slave_pos' AND "
            "Value <> ''");
      }
    }
    DQ_TRY(signs.status());
    return signs->empty() ? "" : "the database is a replica";
  }
};

class UnknownSourceDialect final : public SourceDialect {
 public:
  // The driver translates ODBC's escape into the database's own syntax.
  std::string TimestampLiteral(std::string_view time) const override {
    return fmt::format("{{ts '{}'}}", time);
  }
};

}  // namespace

const SourceDialect& SourceDialect::Of(const sql::Connection& database) {
  static const SqliteSourceDialect sqlite;
  static const MariadbSourceDialect mariadb;
  static const UnknownSourceDialect unknown;
  switch (database.dialect().product()) {
    case sql::Product::kSqlite:
      return sqlite;
    case sql::Product::kPostgres:
      return PostgresSource();
    case sql::Product::kMariadb:
      return mariadb;
    case sql::Product::kUnknown:
      break;
  }
  return unknown;
}

absl::Status SourceDialect::ForbidHiddenRows(
    sql::Connection& /*database*/) const {
  return absl::OkStatus();
}

absl::StatusOr<std::string> SourceDialect::TableExpression(
    sql::Connection& database, std::string_view table) const {
  const size_t point = table.find('.');
  if (point == std::string_view::npos ||
      !database.dialect().traits().has_schemas) {
    return database.Quote(table);
  }
  return database.Quote(table.substr(0, point)) + "." +
         database.Quote(table.substr(point + 1));
}

absl::Status SourceDialect::CorrectTypes(sql::Connection& /*database*/,
                                         Relation& /*relation*/) const {
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> SourceDialect::PrimaryKey(
    sql::Connection& /*database*/, const Relation& /*table*/) const {
  return std::vector<std::string>();
}

absl::StatusOr<std::vector<std::string>> SourceDialect::CatalogTypes(
    sql::Connection& /*database*/, const Relation& relation) const {
  return TypesOfColumns(relation, {});
}

sql::ResultColumn SourceDialect::ColumnOf(std::string name,
                                          std::string_view catalog_type) const {
  return sql::DeclaredColumn(std::move(name), catalog_type);
}

ExactSelection SourceDialect::SelectExactly(const std::string& name,
                                            const sql::ResultColumn& /*column*/,
                                            FieldType::Kind /*target*/) const {
  return {name};
}

std::string SourceDialect::TimestampLiteral(std::string_view time) const {
  return fmt::format("'{}'", time);
}

absl::StatusOr<absl::Time> SourceDialect::DataTime(sql::Connection& database,
                                                   absl::TimeZone local) const {
  const sql::DialectTraits& traits = database.dialect().traits();
  return FetchTime(database, traits.current_time_query,
                   traits.session_in_utc ? absl::UTCTimeZone() : local);
}

absl::StatusOr<std::string> SourceDialect::WhyDataMayLag(
    sql::Connection& /*database*/) const {
  return "";
}

std::vector<std::string> TypesOfColumns(
    const Relation& relation,
    const std::vector<sql::Connection::Row>& catalog) {
  std::vector<std::string> types;
  for (const sql::ResultColumn& column : relation.columns) {
    const auto row = std::ranges::find_if(
        catalog, [&](const auto& each) { return each.at(0) == column.name; });
    types.push_back(row == catalog.end() ? column.declared_type
                                         : row->at(1).value_or(""));
  }
  return types;
}

absl::StatusOr<std::vector<std::string>> FetchColumn(
    sql::Connection& database, std::string_view statement,
    const sql::Parameters& parameters) {
  DQ_ASSIGN(const auto rows, database.Fetch(statement, parameters));
  std::vector<std::string> cells;
  cells.reserve(rows.size());
  for (const sql::Connection::Row& row : rows) {
    cells.push_back(row.at(0).value_or(""));
  }
  return cells;
}

absl::StatusOr<absl::Time> FetchTime(sql::Connection& database,
                                     std::string_view statement,
                                     absl::TimeZone zone) {
  DQ_ASSIGN(const auto cells, FetchColumn(database, statement));
  DQ_ASSIGN(const std::optional<text::Moment> time,
            text::ReadMoment(cells.at(0), {}));
  if (!time) {
    return Error(Reason::kUnsupported,
                 "the database does not report its current time");
  }
  return time->In(zone);
}

}  // namespace deltaq::extract
