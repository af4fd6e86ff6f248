#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/value.h"

namespace deltaq::sql {

class Dialect;

struct Blob {
  std::string_view bytes;
};

// A bound value. It does not own its bytes. Decimals, dates and times go as
// text, which PostgreSQL and MariaDB read as the type that the statement calls
// for. SQLite compares by storage class, so give it numbers as numbers.
using Parameter = std::variant<Null, int64_t, double, std::string_view, Blob>;
using Parameters = std::vector<Parameter>;

struct ResultColumn {
  std::string name;
  // As the database spells it, in lower case: "numeric(15,2)", "timestamp with
  // time zone". Empty for an expression in SQLite.
  std::string declared_type;
  // The field type that corresponds to it, if that is clear. A numeric without
  // a precision has none.
  std::optional<FieldType> type;
};

// A result, streamed in bounded memory. Its connection must outlive it and
// takes no other statement meanwhile. Dropping it before its end may spoil the
// transaction, which is then good only for Rollback.
class Rows {
 public:
  virtual ~Rows() = default;

  virtual const std::vector<ResultColumn>& columns() const = 0;

  // Moves to the next row, or returns false after the last.
  virtual absl::StatusOr<bool> Next() = 0;

  // The exact value as UTF-8 text, valid until Next, or nullopt for null. Bytes
  // are hex, and native booleans "true" or "false". A float has the digits that
  // read back as the same number. A native timestamp reads
  // "2026-03-01 12:30:00[.fraction]"; one with a zone is in UTC and may end in
  // "+00".
  virtual std::optional<std::string_view> cell(size_t column) const = 0;

  // Whether the current cell is a blob of SQLite, where any column can hold
  // one. In other databases the column's type decides, and this is false.
  virtual bool is_blob(size_t /*column*/) const { return false; }
  // The same for SQLite's integers and floats.
  virtual bool is_number(size_t /*column*/) const { return false; }
  virtual bool is_float(size_t /*column*/) const { return false; }
};

// PostgreSQL's COPY FROM STDIN. The database works on what has been put while
// the caller prepares more. Dropping it unfinished fails the statement.
class Copy {
 public:
  virtual ~Copy() = default;

  virtual absl::Status Put(std::string_view data) = 0;
  virtual absl::Status Finish() = 0;
};

// A table of the application, as an ODBC driver lists it.
struct DriverTable {
  // Empty where the database has no schemas.
  std::string schema;
  std::string name;
};

enum class Access : uint8_t {
  // Every statement sees the database as the first one did.
  kConsistentRead,
  // Every statement sees what is committed by then. SQLite takes its write lock
  // at once.
  kWrite,
};

// One session, set to UTF-8, UTC, ISO dates and exact floats whatever the
// environment says. Outside a transaction each statement commits by itself.
// Errors carry the database's message and never a password. Not thread-safe.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual const Dialect& dialect() const = 0;

  // Quotes any name as one identifier, so "a.b" does not name a schema.
  virtual std::string Quote(std::string_view name) const = 0;

  // Returns the placeholder for a statement's parameter, counting from 1. Use
  // each once, and in order.
  virtual std::string Placeholder(size_t number) const = 0;

  // Runs one statement and returns the number of rows that it changed.
  virtual absl::StatusOr<int64_t> Execute(std::string_view statement,
                                          const Parameters& parameters) = 0;

  // Runs one statement once for every `width` parameters.
  virtual absl::Status ExecuteMany(std::string_view statement, size_t width,
                                   std::span<const Parameter> parameters) = 0;

  virtual absl::StatusOr<std::unique_ptr<Rows>> Query(
      std::string_view statement, const Parameters& parameters) = 0;

  // Only a connection through libpq supports StartCopy.
  virtual bool can_copy() const { return false; }
  virtual absl::StatusOr<std::unique_ptr<Copy>> StartCopy(
      std::string_view statement);

  // Only a connection through ODBC supports these two. They serve databases
  // whose own catalog is unknown. A key is empty if the table has none.
  virtual absl::StatusOr<std::vector<DriverTable>> ListDriverTables();
  virtual absl::StatusOr<std::vector<std::string>> FindDriverKey(
      const DriverTable& table);

  // Only a connection to SQLite supports this. Returns the table's CREATE
  // statement, or an empty string, in a time that does not grow with the number
  // of tables.
  virtual absl::StatusOr<std::string> FindCreateStatement(
      const std::string& table);

  // Whether Begin supports Access::kConsistentRead.
  virtual bool has_consistent_reads() const { return true; }

  // Transactions do not nest. Prefer the class Transaction.
  virtual absl::Status Begin(Access access) = 0;
  // If the connection is lost here, the outcome is unknown.
  virtual absl::Status Commit() = 0;
  virtual void Rollback() = 0;

  // Like Execute, but drops the count.
  absl::Status Run(std::string_view statement,
                   const Parameters& parameters = {});

  // Returns a whole result. Use it only for results that are known to be small.
  using Row = std::vector<std::optional<std::string>>;
  absl::StatusOr<std::vector<Row>> Fetch(std::string_view statement,
                                         const Parameters& parameters = {});
};

// Rolls back when dropped, unless it was committed.
class Transaction {
 public:
  static absl::StatusOr<Transaction> Begin(Connection& connection,
                                           Access access);
  // After a consistent read, fails as busy if the statements did not see one
  // state after all.
  absl::Status Commit();

 private:
  struct RollBack {
    void operator()(Connection* connection) const { connection->Rollback(); }
  };

  Transaction(Connection& connection, Access access)
      : open_(&connection), access_(access) {}

  std::unique_ptr<Connection, RollBack> open_;
  Access access_;
};

struct OpenOptions {
  // The folder in which a relative SQLite path starts. The default is the
  // working directory.
  std::filesystem::path base;
  // Creates a missing SQLite file.
  bool create = false;
};

// Takes "sqlite:PATH", "postgresql://..." or "odbc:CONNECTION-STRING".
absl::StatusOr<std::unique_ptr<Connection>> Open(
    std::string_view url, const OpenOptions& options = {});

// Returns the URL with its passwords masked, for use in messages.
std::string WithoutPassword(std::string_view url);

// The connection could not be made, or has broken. Open a new one.
bool IsConnectionLost(const absl::Status& status);
// Busy or lost: the error says nothing about the statement itself.
bool IsTemporary(const absl::Status& status);

// A lock was not granted in time, or the database broke a deadlock. The
// transaction may succeed if it is run again.
bool IsBusy(const absl::Status& status);

// A row, a key or a table is beyond a size that is built into the database.
bool IsTooLarge(const absl::Status& status);

// A value does not suit its column, or an expression has no result for it.
bool IsBadValue(const absl::Status& status);
bool ViolatesConstraint(const absl::Status& status);

// Returns an error as "<context>: <message>. <advice>". It leaves alone those
// that are temporary or too large.
absl::Status Explained(const absl::Status& status, std::string_view context,
                       std::string_view advice = {});

}  // namespace deltaq::sql
