#pragma once

// Everything in which the supported databases differ. A Connection carries
// statements to a database, and its Dialect knows what they must say.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/sql/connection.h"
#include "deltaq/value.h"
#include "fmt/format.h"

namespace deltaq::sql {

// The most digits that a decimal field can have.
inline constexpr uint32_t kWidestDecimal = 38;

// The name of the constraint or column that marks a table as created by
// CreateTable.
inline constexpr std::string_view kTableMark = "created_by_deltaq";

// kMariadb includes MySQL. kUnknown is any other database behind ODBC.
enum class Product : uint8_t { kSqlite, kPostgres, kMariadb, kUnknown };

// A column of a table that deltaq creates.
struct ColumnDef {
  std::string name;
  FieldType type;
  // The column is part of the primary key.
  bool key = false;
  // An upsert adds to the stored value instead of replacing it.
  bool summed = false;
  // The SQL type to declare instead of the usual one, or an empty string. It
  // goes into statements, so it must come from NativeTypes::Resolve.
  std::string native_type;
};

struct TableName {
  bool operator==(const TableName&) const = default;

  // Returns "table" or "schema.table", for messages.
  std::string ToString() const {
    return schema.empty() ? table : schema + "." + table;
  }

  std::string table;
  // Empty for the session's current schema. Any other needs a dialect that
  // reaches_other_schemas.
  std::string schema;
};

// Returns the name as a statement needs it.
std::string QuoteTable(const Connection& db, const TableName& name);

struct TableDef {
  TableName name;
  std::vector<ColumnDef> columns;
  // If this is set, the table's mark names this owner, and a mark for another
  // owner does not count. REQUIRES: the dialect reaches_other_schemas.
  std::string owner;
};

// What the catalog says about an existing table.
struct TableInfo {
  // Empty if there is no table or view of that name.
  std::vector<ResultColumn> columns;
  // The table has the mark that CreateTable gives it.
  bool marked = false;
  // The usual statements could overwrite or skip a row without an error if it
  // violates one of the table's constraints.
  bool hides_conflicts = false;
  // An upsert would fail, because the table has no unique index at all.
  bool lacks_key = false;
  // Why the table could lose or merge rows however it is written, as the rest
  // of a sentence that begins "table T". Empty if there is no such defect.
  std::string defect;
};

// The size of the largest statement, with its parameters.
struct StatementLimit {
  size_t bytes = 0;
  // The database's setting that decides it.
  std::string_view setting;
};

// How to reach a database through its ODBC driver.
struct OdbcTraits {
  // Appended to the connection string. These make the driver stream its results
  // and leave values unchanged.
  std::string_view options;
  // Text travels as UTF-16 instead of UTF-8.
  bool wide_text = true;
  // REPEATABLE READ reads from a snapshot, which the standard does not promise.
  bool repeatable_read_is_snapshot = false;
};

// The differences that are plain facts.
struct DialectTraits {
  // Use it only to choose between whole implementations, such as triggers.
  Product product;
  // A rollback also undoes CREATE TABLE and ALTER TABLE.
  bool transactional_ddl = false;
  // Two quoted column names may differ in case alone.
  bool case_sensitive_columns = false;
  // A table's name may be written as "schema.table".
  bool has_schemas = true;
  // A TableName may have a schema.
  bool reaches_other_schemas = false;
  // ROLLBACK TO SAVEPOINT releases the locks that were taken since.
  bool savepoints_release_locks = false;
  // Timestamps are stored in a native type with six decimals. Otherwise they
  // are stored as ISO text with seven.
  bool native_timestamps = false;
  // The dialect implements Upsert.
  bool has_upsert = false;
  // A query that returns the database's current time.
  std::string_view current_time_query = "SELECT CURRENT_TIMESTAMP";
  // The session's time zone is known to be UTC.
  bool session_in_utc = true;
  // Text can hold a NUL character.
  bool text_holds_nul = true;
  // An UPDATE's count includes the rows that it matched but left as they were.
  bool update_counts_matches = true;
  // Follows INSERT or UPDATE to make every violated constraint an error.
  std::string_view abort_on_conflict;
  // Nothing is known about the database's transactions and types, so a caller
  // must test them. Its mark is a column, which the first release did not
  // create.
  bool needs_probe = false;
  OdbcTraits odbc;
};

// The methods' default implementations speak standard SQL. A dialect has no
// state, and one instance serves all threads. Each `db` must be a connection
// of this dialect.
class Dialect {
 public:
  Dialect(const Dialect&) = delete;
  Dialect& operator=(const Dialect&) = delete;
  virtual ~Dialect() = default;

  const DialectTraits& traits() const { return traits_; }
  Product product() const { return traits_.product; }

  // Sessions.

  // Applies the settings that Connection promises to a new session.
  virtual absl::Status SetUpSession(Connection& db) const;

  // Fails as busy if the open consistent read did not see one state after all.
  virtual absl::Status CheckConsistentRead(Connection& db) const;

  // Returns nullopt, without a query, if no setting limits a statement's size.
  virtual absl::StatusOr<std::optional<StatementLimit>> FindStatementLimit(
      Connection& db) const;

  // Makes an existing schema the one in which tables are found and created.
  virtual absl::Status UseSchema(Connection& db,
                                 const std::string& schema) const;

  // Returns the schema that a TableName without one means, or an empty string
  // if that is not known.
  virtual absl::StatusOr<std::string> CurrentSchema(Connection& db) const;

  // Creates a schema unless it exists. REQUIRES:
  // traits().reaches_other_schemas.
  virtual absl::Status CreateSchema(Connection& db,
                                    const std::string& schema) const;

  // Makes the session's statements fail as busy after some seconds behind a
  // locked table, where they would otherwise wait for ever. Returns true if
  // even waits for rows had no limit before.
  virtual absl::StatusOr<bool> LimitLockWaits(Connection& /*db*/) const {
    return false;
  }

  // Take and release a named lock that outlasts transactions, and ends with the
  // session. It lets a caller shut others out during DDL that would commit its
  // transaction. Where DDL is transactional, or no such lock is known, these do
  // nothing.
  virtual absl::Status LockSession(Connection& db,
                                   const std::string& name) const;
  virtual absl::Status UnlockSession(Connection& db) const;

  // Types and values.

  // Returns the SQL type that holds every value of the column.
  virtual std::string TypeName(const ColumnDef& column) const = 0;

  // Returns the type for sums of `type`: as many digits as cost nothing extra.
  virtual FieldType SumType(FieldType type) const;

  // Appends `value` as the text that the database parses.
  // REQUIRES: `value` is not null.
  void AppendText(const FieldType& type, const Value& value,
                  std::string& out) const;

  // Converts a value of `column` to a parameter, which may point into `value`
  // or `texts`. Fails if the database would change the value without an error.
  virtual absl::StatusOr<Parameter> ToParameter(
      const ColumnDef& column, const Value& value,
      std::deque<std::string>& texts) const;

  // Statements.

  // Returns an expression that selects the column without losing precision.
  virtual std::string SelectExactly(const Connection& db,
                                    const ColumnDef& column) const;

  // Returns a condition that is true where the column equals `placeholder`.
  virtual std::string Equals(const Connection& db, const ColumnDef& column,
                             std::string_view placeholder) const;

  // Returns a statement that inserts `rows`, a VALUES clause or a SELECT, and
  // updates those whose primary key is already in the table.
  // REQUIRES: traits().has_upsert.
  virtual std::string Upsert(const Connection& db, const TableDef& table,
                             std::string_view rows) const;

  // Reading the catalog.

  // Returns no columns if there is no table or view of that name.
  virtual absl::StatusOr<std::vector<ResultColumn>> ListColumns(
      Connection& db, const TableName& table) const = 0;

  // Looks up the existing table that has the name of `table`.
  absl::StatusOr<TableInfo> Inspect(Connection& db,
                                    const TableDef& table) const;

  // Keeps others from altering or dropping the table until the transaction
  // ends. Returns a stamp that stays the same only while Inspect's answer does,
  // or nullopt if the database has none that is cheaper than Inspect.
  virtual absl::StatusOr<std::optional<std::string>> LockTable(
      Connection& db, const TableName& table) const;

  // Returns a text that changes when the table is altered or rewritten in a way
  // that an older consistent read would notice. It waits for no lock.
  virtual absl::StatusOr<std::string> DescribeStorage(
      Connection& db, const TableName& table) const;

  // Changing tables. Without transactional DDL each call commits by itself.

  // Creates the table with a mark, which a dump keeps and DROP TABLE removes.
  virtual absl::Status CreateTable(Connection& db, const TableDef& table) const;

  // Creates a table that only this session sees, or empties the one of that
  // name. This commits nothing. REQUIRES: the product is known.
  virtual absl::Status MakeEmptyTemporaryTable(Connection& db,
                                               const TableDef& table) const;

  // Unlike TRUNCATE, this leaves readers the old rows until the commit.
  absl::Status DeleteAllRows(Connection& db, const TableName& table) const;

  // Sets the columns to null in every row.
  absl::Status ClearColumns(Connection& db, const TableName& table,
                            const std::vector<ColumnDef>& columns) const;

  absl::Status RenameColumn(Connection& db, const TableName& table,
                            const std::string& from,
                            const std::string& to) const;

  // Also drops the indexes that cannot do without the column.
  virtual absl::Status DropColumn(Connection& db, const TableName& table,
                                  const std::string& column) const;

  // Gives the existing column `actual` the type of `column`. REQUIRES: each of
  // its values is null, or is the same number or the same text in the new type.
  virtual absl::Status ConvertColumn(Connection& db, const TableName& table,
                                     const ResultColumn& actual,
                                     const ColumnDef& column) const;

  // Drops the primary key, if there is one, and lets its columns hold nulls.
  // Then it makes `key` the primary key, unless that is empty.
  // REQUIRES: the table has no rows, and the dialect needs no probe.
  virtual absl::Status ReplaceKey(Connection& db, const TableName& table,
                                  const std::vector<ColumnDef>& key) const;

  virtual absl::Status AddColumn(Connection& db, const TableName& table,
                                 const ColumnDef& column) const;

  // Alters the existing column `actual`, if needed, so that it holds every
  // value of `column` exactly. Returns false if that is not possible. If the
  // column is already wider in a way that changes how values are stored, this
  // widens `column` to match.
  virtual absl::StatusOr<bool> FitColumn(Connection& db, const TableName& table,
                                         const ResultColumn& actual,
                                         ColumnDef& column) const;

 protected:
  explicit Dialect(const DialectTraits& traits) : traits_(traits) {}

  // A dialect's names for the types that take no length.
  struct TypeNames {
    std::string_view text, integer, real, boolean, date, time, timestamp, bytes;
  };
  static std::string NameType(const FieldType& type, const TypeNames& names);

  // Returns the column as CREATE TABLE and ALTER TABLE declare it.
  virtual std::string Declaration(const Connection& db,
                                  const ColumnDef& column) const;

  // Returns the CREATE TABLE statement, with or without the marking constraint.
  std::string CreateStatement(const Connection& db, const TableDef& table,
                              bool with_mark) const;

  absl::Status CreateTemporaryTable(Connection& db,
                                    const TableDef& table) const;

  // Fills in the rest of `info`. REQUIRES: `info.columns` is not empty.
  virtual absl::Status InspectExisting(Connection& db, const TableDef& table,
                                       TableInfo& info) const = 0;

  // Returns whether a column of this declared type rounds, pads or trims values
  // that the type from TypeName would keep.
  virtual bool AltersValues(std::string_view declared_type) const;

  // Is called before all rows of a table are updated or deleted.
  virtual absl::Status AllowChangingRows(Connection& db,
                                         const TableName& table) const;

  // Gives an existing column the type of `column`.
  virtual absl::Status AlterColumnType(Connection& db, const TableName& table,
                                       const ColumnDef& column) const;

  // Runs a catalog query that takes the table as its parameter, "?", and
  // selects the names and types of its columns.
  static absl::StatusOr<std::vector<ResultColumn>> QueryColumns(
      Connection& db, std::string_view query, const std::string& table);

  // Returns the assignments of an upsert. `stored` and `incoming` are format
  // strings that turn a quoted column name into its old and its new value.
  static std::string UpsertAssignments(const Connection& db,
                                       const TableDef& table,
                                       std::string_view stored,
                                       std::string_view incoming);

 private:
  const DialectTraits traits_;
};

const Dialect& SqliteDialect();
const Dialect& PostgresDialect();
const Dialect& MariadbDialect();
const Dialect& UnknownDialect();

// Returns the dialect for a database that ODBC reports under this name.
const Dialect& DialectOfOdbcName(std::string_view dbms_name);

// Returns the column that marks a table where the dialect needs a probe. It
// holds only nulls.
ColumnDef MarkColumn();

// Returns the name of the constraint that marks the table.
std::string MarkOf(const TableDef& table);

// Returns the column that `name` means in this dialect, or null.
const ResultColumn* FindColumn(const Dialect& dialect,
                               const std::vector<ResultColumn>& columns,
                               std::string_view name);

// Returns the columns' quoted names with commas between them.
template <typename Columns>
std::string ColumnList(const Connection& db, const Columns& columns) {
  std::string list;
  for (const ColumnDef& column : columns) {
    list += (list.empty() ? "" : ", ") + db.Quote(column.name);
  }
  return list;
}

// Returns the seventh decimal of a timestamp's seconds, which native types
// lack. REQUIRES: `timestamp` is not null.
Int128 SeventhDigit(const FieldType& type, const Value& timestamp);

std::vector<ColumnDef> KeyColumns(const TableDef& table);

// Replaces each "?" by the connection's placeholder.
// REQUIRES: `statement` holds no text that came from a user.
std::string WithPlaceholders(const Connection& db, std::string_view statement);

}  // namespace deltaq::sql

template <>
struct fmt::formatter<deltaq::sql::TableName> : formatter<string_view> {
  auto format(const deltaq::sql::TableName& name, format_context& out) const {
    return formatter<string_view>::format(name.ToString(), out);
  }
};
