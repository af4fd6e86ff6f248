#pragma once

// The loader's two tables in a target database, which are a permanent format:
// deltaq_checkpoints has a row for each subscription, and deltaq_tables one for
// each table that a subscription loads. A database whose dialect needs a probe
// has a third, deltaq_probes, with a row for each table that passed it.

#include <optional>
#include <string>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq::load {

// Identifies a subscription among those that share a database.
struct Subscriber {
  bool operator==(const Subscriber&) const = default;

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

// Creates the loader's tables and the subscriber's row, where they are missing.
absl::Status CreateBookkeeping(sql::Connection& db,
                               const Subscriber& subscriber);

// Fails if a rollback does not undo a change of the loader's tables.
// REQUIRES: no transaction is open.
absl::Status ProbeRollback(sql::Connection& db);

// Locks the subscriber's row until the transaction ends, and returns its
// checkpoint, or nullopt before the first init.
absl::StatusOr<std::optional<v1::Checkpoint>> LockCheckpoint(
    sql::Connection& db, const Subscriber& subscriber);

// Stores the request's end as the subscriber's checkpoint. Fails if the
// loader's tables could keep that after a rollback, or lose it after a commit.
absl::Status StoreCheckpoint(sql::Connection& db, const Subscriber& subscriber,
                             const v1::Request& request);

// Returns nullopt if no subscription has claimed the table.
absl::StatusOr<std::optional<TableEntry>> FindTableEntry(
    sql::Connection& db, const std::string& table);

// Replaces any earlier entry for the table.
absl::Status StoreTableEntry(sql::Connection& db, const std::string& table,
                             const TableEntry& entry);

// Returns the column types with which the table last passed its probe, or
// nullopt if it was never probed. A probed table has always been marked.
// REQUIRES: the dialect needs a probe.
absl::StatusOr<std::optional<std::string>> FindProbedTypes(
    sql::Connection& db, const std::string& table);
absl::Status StoreProbedTypes(sql::Connection& db, const std::string& table,
                              const std::string& types);

// Returns an error that names the table if `info` reports a defect.
absl::Status CheckNoDefect(const std::string& table,
                           const sql::TableInfo& info);

}  // namespace deltaq::load
