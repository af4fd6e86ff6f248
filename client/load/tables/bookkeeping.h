#pragma once

// The loader's two tables in a target database, which are a permanent format:
// deltaq_checkpoints has a row for each subscription, and deltaq_tables one for
// each table that a subscription loads.

#include <optional>
#include <string>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"
#include "deltaq/v1/requests.pb.h"

namespace deltaq::load {

struct Subscriber {
  bool operator==(const Subscriber&) const = default;

  std::string system;
  std::string subscription;
};

struct TableEntry {
  Subscriber owner;
  std::string source;
  std::string kind;
  // The names of the primary key's columns, with commas between.
  std::string key_columns;
  // The init whose rows it holds, or 0.
  RequestId init{};
};

// Creates the two tables and the subscriber's row, as far as they are missing.
absl::Status OpenBooks(sql::Connection& db, const Subscriber& subscriber);

// Locks the subscriber's row until the transaction ends.
absl::StatusOr<std::optional<v1::Checkpoint>> LockCheckpoint(
    sql::Connection& db, const Subscriber& subscriber);

absl::Status StoreCheckpoint(sql::Connection& db, const Subscriber& subscriber,
                             const v1::Request& request);

absl::StatusOr<std::optional<TableEntry>> FindTable(sql::Connection& db,
                                                    const std::string& table);

// Replaces any entry of that name.
absl::Status EnterTable(sql::Connection& db, const std::string& table,
                        const TableEntry& entry);

}  // namespace deltaq::load
