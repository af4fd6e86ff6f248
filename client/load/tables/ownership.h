#pragma once

#include <optional>
#include <string>

#include "client/load/tables/bookkeeping.h"
#include "client/load/tables/layout.h"

namespace deltaq::load {

TableEntry EntryFor(const Subscriber& subscriber, const std::string& source,
                    const Layout& layout, RequestId init);

// Makes a table ready for a DataSource's records. It must be the subscriber's
// own and hold the rows of `init`. Only where an init follows, and so `init` is
// nullopt, is a missing table created.
absl::Status PrepareTable(sql::Connection& db, const Subscriber& subscriber,
                          const std::string& source,
                          std::optional<RequestId> init, Layout& layout);

}  // namespace deltaq::load
