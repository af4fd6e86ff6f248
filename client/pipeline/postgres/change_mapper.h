#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "client/pipeline/pending_luw.h"
#include "client/pipeline/postgres/pgoutput.h"
#include "client/pipeline/postgres/row_parser.h"

namespace deltaq::pipeline {

// Turns the log's messages about relations into the records of their tables.
class ChangeMapper {
 public:
  // The tables must outlive this, and keep their columns meanwhile.
  ChangeMapper(Tables& tables, int money_places);

  // Takes a kRelation message.
  void Describe(const LogMessage& message);

  // Takes an insert, an update, a deletion or a truncation, of the transaction
  // whose commit record starts at `commit`. It leaves out changes to a table
  // whose copy already has that transaction.
  absl::Status Apply(const LogMessage& message, Lsn commit, PendingLuw& luw);

  // The tables that have had a change which no record can express, each with
  // the reason. The LUW must get a snapshot of each, or be dropped.
  const std::map<Table*, std::string>& stale_tables() const { return stale_; }

 private:
  // A table or a partition, as the log last described it.
  struct Relation {
    Table* table = nullptr;
    // For each of the table's columns, its place in the log's rows. Empty if
    // the log's columns do not suit the table.
    std::vector<size_t> places;
    size_t cells = 0;
    std::unique_ptr<RowParser> parser;
  };

  // Returns the relation if its table needs this transaction's changes.
  Relation* FindRelation(uint32_t oid, Lsn commit);
  void MarkStale(Table& table, std::string_view reason);

  absl::Status Truncate(const LogMessage& message, Lsn commit, PendingLuw& luw);
  absl::Status DeleteOldRow(Relation& relation, const LogMessage& message,
                            PendingLuw& luw);
  absl::Status PutNewRow(Relation& relation, const LogMessage& message,
                         bool has_moved, PendingLuw& luw);
  static bool ChangesKey(const Relation& relation, const LogMessage& message);

  const int money_places_;
  absl::flat_hash_map<uint32_t, Relation> relations_;
  std::map<Table*, std::string> stale_;
  // Both serve one row at a time.
  std::vector<std::optional<std::string_view>> texts_;
  std::vector<size_t> unchanged_;
};

}  // namespace deltaq::pipeline
