#pragma once

// The loader's tables in a target database, which are a permanent format:
// deltaq_checkpoints has a row for each subscription, deltaq_tables one for
// each table that a subscription loads, and deltaq_columns one for each column
// of such a table. A database whose dialect needs a probe also has
// deltaq_probes, with a row for each table that passed it.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq::load {

// Identifies a subscription among those that share a database.
struct Subscriber {
  bool operator==(const Subscriber&) const = default;

  // Names locks and marks, so it is a permanent format.
  std::string ToString() const { return system + " " + subscription; }

  std::string system;
  std::string subscription;
};

// A row of deltaq_tables.
struct TableEntry {
  Subscriber owner;
  std::string source;
  std::string kind;
  // The names of the primary key's columns, with commas between.
  std::string key_columns;
  // The init whose rows it holds, or 0.
  RequestId init{};
};

// A row of deltaq_columns.
struct ColumnEntry {
  bool operator==(const ColumnEntry&) const = default;

  // Identifies the column within its table, whatever its name.
  uint64_t number = 0;
  std::string column;
  // The name under which the last committed request loaded the column. It is
  // empty if that request lacked the column's field.
  std::string loaded_as;
  // The field that it holds, or 0 if that is none or not known.
  uint32_t field_id = 0;
  bool is_seventh_digit = false;
  // The field's types when the column was last fitted. Empty if not known.
  std::string type;
  std::string native_type;
  // A committed request has removed its field, so it is to be dropped.
  bool removed = false;
  // The init under which the entry was written.
  RequestId init{};
};

// Runs `store` in a transaction, for a caller that is changing tables and so
// has a transaction open only if the database has transactional DDL.
absl::Status StoreAtomically(sql::Connection& db,
                             const std::function<absl::Status()>& store);

// Creates the subscriber's row and the loader's tables except deltaq_columns,
// where they are missing.
absl::Status CreateBookkeeping(sql::Connection& db,
                               const Subscriber& subscriber);

// Widens the column table_name if it is too short for this table's name with
// its schema. That locks the loader's tables, so do it in a short transaction.
absl::Status MakeRoomForEntry(sql::Connection& db, const sql::TableName& table);

// Fails if a rollback does not undo a change of the loader's tables.
// REQUIRES: no transaction is open.
absl::Status ProbeRollback(sql::Connection& db);

// Locks the subscriber's row until the transaction ends, and returns its
// checkpoint, or nullopt before the first init.
absl::StatusOr<std::optional<v1::Checkpoint>> LockCheckpoint(
    sql::Connection& db, const Subscriber& subscriber);

// Returns the checkpoint without a lock, and nullopt if the subscriber has
// loaded nothing into this database.
absl::StatusOr<std::optional<v1::Checkpoint>> ReadCheckpoint(
    sql::Connection& db, const Subscriber& subscriber);

// Stores the request's end as the subscriber's checkpoint. Fails if the
// loader's tables could keep that after a rollback, or lose it after a commit.
// `checked` keeps the stamp with which deltaq_checkpoints last passed.
absl::Status StoreCheckpoint(sql::Connection& db, const Subscriber& subscriber,
                             const v1::Request& request,
                             std::optional<std::string>& checked);

// Returns nullopt if no subscription has claimed the table.
absl::StatusOr<std::optional<TableEntry>> FindTableEntry(
    sql::Connection& db, const sql::TableName& table);

// Replaces any earlier entry for the table.
absl::Status StoreTableEntry(sql::Connection& db, const sql::TableName& table,
                             const TableEntry& entry);

// Moves the entries of these tables and their columns from the init `from` to
// `to`, for a change request that leaves the tables as they are.
absl::Status AdvanceEntries(sql::Connection& db, const Subscriber& subscriber,
                            std::span<const sql::TableName> tables,
                            RequestId from, RequestId to);

// Returns whether any table holds the DataSource's rows of this init.
absl::StatusOr<bool> HasLoaded(sql::Connection& db,
                               const Subscriber& subscriber,
                               const std::string& source, RequestId init);

// A database of the first release lacks deltaq_columns. Until that is created,
// no entries are found, and none are stored.
absl::Status CreateColumnEntries(sql::Connection& db);
absl::StatusOr<std::vector<ColumnEntry>> FindColumnEntries(
    sql::Connection& db, const sql::TableName& table);
// Replaces all entries of the table. REQUIRES: a transaction is open.
absl::Status StoreColumnEntries(sql::Connection& db,
                                const sql::TableName& table,
                                const std::vector<ColumnEntry>& entries);

// Returns the column types with which the table last passed its probe, or
// nullopt if it was never probed. A probed table has always been marked.
// REQUIRES: the dialect needs a probe.
absl::StatusOr<std::optional<std::string>> FindProbedTypes(
    sql::Connection& db, const sql::TableName& table);
absl::Status StoreProbedTypes(sql::Connection& db, const sql::TableName& table,
                              const std::string& types);

// Returns an error that names the table if `info` reports a defect.
absl::Status CheckNoDefect(const sql::TableName& table,
                           const sql::TableInfo& info);

}  // namespace deltaq::load
