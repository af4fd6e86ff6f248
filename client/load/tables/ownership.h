#pragma once

// Decides whether the loader may write to a table, and makes the table fit.

#include <optional>
#include <string>

#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"

namespace deltaq::load {

// Returns the row of deltaq_tables that claims a table for the subscriber.
TableEntry EntryFor(const Subscriber& subscriber, const std::string& source,
                    const Layout& layout, RequestId init);

// Adds and widens columns until the table can take the layout's records, and
// sets `layout.actual`. The table must belong to the subscriber. Before a delta
// it must hold the rows of `init`. Before an init, `init` is nullopt, and a
// missing table is created.
absl::Status PrepareTable(sql::Connection& db, const Subscriber& subscriber,
                          const std::string& source,
                          std::optional<RequestId> init, Layout& layout);

// Checks a prepared table again within a request's transaction, and keeps
// others from altering it until the transaction ends. Fails as busy if its
// columns have changed, so that the loader starts over and prepares it again.
absl::StatusOr<sql::TableInfo> RecheckTable(sql::Connection& db,
                                            const Layout& layout);

}  // namespace deltaq::load
