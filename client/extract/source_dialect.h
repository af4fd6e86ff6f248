#pragma once

// What reading a source needs to know about each kind of database. The SQL for
// writing to a target is in client/sql/dialect.h.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/extract/relation.h"
#include "client/sql/connection.h"

namespace deltaq::extract {

class TriggerDialect;

// How to select a column so that no driver rounds or reformats it.
struct ExactSelection {
  std::string expression;
  // The result is a 4-byte float that was widened to a double.
  bool widened_float = false;
};

// The default implementations speak standard SQL. A dialect has no state. Each
// `database` must be a connection of this dialect.
class SourceDialect {
 public:
  static const SourceDialect& Of(const sql::Connection& database);

  virtual ~SourceDialect() = default;

  // Returns the SQL of change pointers, or null if they do not work here.
  virtual const TriggerDialect* triggers() const { return nullptr; }

  // Whether a column holds only values of its declared type. In SQLite each
  // cell has a type of its own.
  virtual bool enforces_types() const { return true; }

  // Whether a date or a timestamp can be 0000-00-00.
  virtual bool has_zero_dates() const { return false; }

  // Whether dates, timestamps and floats hold what extended fields hold.
  virtual bool has_extended_values() const { return false; }

  // Makes this session's queries fail where row-level security would hide rows
  // from them.
  virtual absl::Status ForbidHiddenRows(sql::Connection& database) const;

  // Returns how a statement names the table that a user calls `table`.
  virtual absl::StatusOr<std::string> TableExpression(
      sql::Connection& database, std::string_view table) const;

  // Corrects the types that the driver reported for the relation's columns.
  virtual absl::Status CorrectTypes(sql::Connection& database,
                                    Relation& relation) const;

  // Returns the names of the primary key's columns, or none if it is unknown.
  // REQUIRES: `table` is not a query.
  virtual absl::StatusOr<std::vector<std::string>> PrimaryKey(
      sql::Connection& database, const Relation& table) const;

  // Returns the field type that matches the column's declared type, if any
  // does.
  virtual std::optional<FieldType> FieldTypeOf(
      const sql::ResultColumn& column) const {
    return column.type;
  }

  // Returns each column's type as the catalog spells it, with its precision and
  // its labels. Unlike declared_type, this keeps the case of letters.
  virtual absl::StatusOr<std::vector<std::string>> CatalogTypes(
      sql::Connection& database, const Relation& relation) const;

  // Describes a column as a Relation would, given its type in the catalog.
  virtual sql::ResultColumn ColumnOf(std::string name,
                                     std::string_view catalog_type) const;

  // Returns an expression for the text that the database's own clients show for
  // the column that a statement calls `name`.
  virtual std::string SelectAsText(const std::string& name) const {
    return name;
  }

  // Returns how to select `column`, which a statement calls `name`, for a field
  // of the kind `target`.
  virtual ExactSelection SelectExactly(const std::string& name,
                                       const sql::ResultColumn& column,
                                       FieldType::Kind target) const;

  // Returns a literal for a time such as "2026-03-01 12:30:00".
  virtual std::string TimestampLiteral(std::string_view time) const;

  // Returns a time up to which every commit is visible to a transaction that
  // begins after this call. `local` is the zone of a clock that is not in UTC.
  virtual absl::StatusOr<absl::Time> DataTime(sql::Connection& database,
                                              absl::TimeZone local) const;

  // Returns why the data may be older than DataTime, by an unknown amount, or
  // an empty string.
  // REQUIRES: the open transaction has looked up the relation to be read.
  virtual absl::StatusOr<std::string> WhyDataMayLag(
      sql::Connection& database) const;
};

// Defined in source_dialect_postgres.cc.
const SourceDialect& PostgresSource();

// Returns the name and the type of each column of a PostgreSQL table or view.
// A domain is replaced by the type under it.
absl::StatusOr<std::vector<sql::Connection::Row>> PostgresColumnTypes(
    sql::Connection& database, const std::string& table_expression);

// Starts a PostgreSQL query with the common table `used(oid)`: the tables and
// views that the open transaction has read, which its locks reveal, and all
// their partitions and children. Lower numbers belong to the system.
inline constexpr std::string_view kWithUsedRelations =
    "WITH RECURSIVE used(oid) AS (SELECT c.oid FROM pg_locks l JOIN pg_class c "
    "ON c.oid = l.relation WHERE l.pid = pg_backend_pid() AND l.locktype = "
    "'relation' AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.oid >= 16384 "
    "UNION SELECT i.inhrelid FROM pg_inherits i JOIN used u ON u.oid = "
    "i.inhparent JOIN pg_class c ON c.oid = i.inhrelid AND c.relpersistence <> "
    "'t')";

// Returns the types of the relation's columns. Each row of `catalog` has a
// column's name and type. A column that it lacks keeps its declared_type.
std::vector<std::string> TypesOfColumns(
    const Relation& relation, const std::vector<sql::Connection::Row>& catalog);

// Returns the first cell of each row of a small result, or "" for a null.
absl::StatusOr<std::vector<std::string>> FetchColumn(
    sql::Connection& database, std::string_view statement,
    const sql::Parameters& parameters = {});

// Runs a query that returns one timestamp. One without an offset is in `zone`.
absl::StatusOr<absl::Time> FetchTime(sql::Connection& database,
                                     std::string_view statement,
                                     absl::TimeZone zone);

}  // namespace deltaq::extract
