#pragma once

// Refusals of rows that are too large for a database, with the way out.

#include "absl/status/status.h"
#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// A statement has several rows only if together they are smaller than this.
inline constexpr size_t kStatementBytes = size_t{256} << 10;

// Fails if a record is too large for a statement of its own. The database would
// answer that by dropping the connection.
absl::Status CheckRowsFitStatements(sql::Connection& db, const Layout& layout,
                                    const RecordBatch& records);

// Adds the table and the way out to an error of which sql::IsTooLarge is true.
// Returns any other status as it is.
absl::Status ExplainIfTooLarge(const Layout& layout, absl::Status status);

}  // namespace deltaq::load
