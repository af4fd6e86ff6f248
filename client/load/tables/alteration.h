#pragma once

// Gives an existing table the columns and the key of a layout.
//
// Not every database can roll DDL back, and a request can be cancelled and
// replaced by another. So deltaq_columns says which field each column holds,
// each step can be taken again or taken back by the next alteration, and values
// that a later request may need are not given up before the commit.

#include <functional>
#include <string_view>
#include <vector>

#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"

namespace deltaq::load {

using Notify = std::function<void(std::string_view sentence)>;

// What the next request asks of one table.
struct TableDemand {
  v1::SourceView view;
  // The init of the checkpoint that the request starts at, or 0 for an init.
  RequestId init{};
  // The request begins this DataSource's records, so the table need not exist
  // or hold the rows of `init`.
  bool begins = false;
  // It begins them without data, so the rows that the table has must do.
  bool adopts_rows = false;
  // The request deletes the table's rows.
  bool deletes_rows = false;
  // Those rows were loaded by other rules, whose columns go with them.
  bool drops_old_columns = false;
};

// Renames, adds and converts columns, and replaces the key. Returns the table's
// column entries, which it has stored. It may delete the rows or clear the
// fields that the request gives up, but the caller must not rely on that.
// REQUIRES: `entry` is the table's, and the subscriber's checkpoint is locked.
// A transaction is open if and only if the database has transactional DDL.
absl::StatusOr<std::vector<ColumnEntry>> AlterTable(sql::Connection& db,
                                                    const TableEntry& entry,
                                                    const TableDemand& demand,
                                                    Layout& layout,
                                                    const Notify& notify);

// Returns the entries for a table that is about to be created.
std::vector<ColumnEntry> EntriesOfNewTable(const TableDemand& demand,
                                           const Layout& layout);

// Does the rest within the request's transaction: deletes rows, clears fields,
// and stores `entries` as they are once the request has ended at `init`.
absl::Status CompleteAlteration(sql::Connection& db, const TableDemand& demand,
                                const Layout& layout, RequestId init,
                                std::vector<ColumnEntry>& entries);

// Drops the columns that a committed request has removed, in a database without
// transactional DDL. One that cannot be dropped stays, with a notice.
absl::Status DropRemovedColumns(sql::Connection& db,
                                const sql::TableName& table,
                                std::vector<ColumnEntry>& entries,
                                const Notify& notify);

}  // namespace deltaq::load
