#pragma once

// Decides whether the loader may write to a table, and creates a missing one.

#include <optional>
#include <string>

#include "client/load/tables/alteration.h"
#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"

namespace deltaq::load {

// Returns the error for a table that is missing or lacks its rows. `problem`
// continues a sentence that begins "table T". See SourcesToReload.
absl::Status LostTable(const Subscriber& subscriber, const Layout& layout,
                       std::string_view problem);

// Returns the row of deltaq_tables that claims a table for the subscriber.
TableEntry EntryFor(const Subscriber& subscriber, const Layout& layout,
                    RequestId init);

// Checks that the table belongs to the subscriber and holds the rows that the
// demand builds on. If the demand begins the DataSource, this creates a missing
// table. In an existing one it only widens sums, because an init that is
// repeated with its old types may need the digits added since.
absl::Status ClaimTable(sql::Connection& db, const Subscriber& subscriber,
                        const TableDemand& demand, const Layout& layout);

// Creates what a new table shares with others: its schema and deltaq_columns.
absl::Status PrepareToCreate(sql::Connection& db, const Layout& layout);

// Checks that the table belongs to the subscriber and holds the rows of `init`.
// It changes nothing.
absl::Status CheckHoldsInit(sql::Connection& db, const Subscriber& subscriber,
                            const v1::SourceView& view, const Layout& layout,
                            RequestId init);

// Claims the table, calls AlterTable, and sets `layout.actual`.
absl::StatusOr<std::vector<ColumnEntry>> PrepareTable(
    sql::Connection& db, const Subscriber& subscriber,
    const TableDemand& demand, Layout& layout, const Notify& notify);

// Checks a prepared table again. Fails as busy if its columns have changed, so
// that the loader starts over and prepares it again. REQUIRES: the request's
// transaction has locked the table.
absl::StatusOr<sql::TableInfo> RecheckTable(sql::Connection& db,
                                            const Layout& layout);

}  // namespace deltaq::load
