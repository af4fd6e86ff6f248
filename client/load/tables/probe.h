#pragma once

// Tests whether a database that deltaq does not know can hold a table exactly.

#include <string>

#include "absl/status/status.h"
#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// Writes extreme values of each column's type to a scratch table, reads them
// back and rolls them back. Fails with UNSUPPORTED if the database changes a
// value, treats two keys as one, or keeps a row. A value that the database
// rejects passes, because it would also fail a request with an error.
// REQUIRES: no transaction is open.
absl::Status ProbeColumns(sql::Connection& db, const Layout& layout);

// Returns a text that differs between two layouts if ProbeColumns would test
// them differently.
std::string ProbedTypes(const Layout& layout);

// The error for a database in which a row survived a rollback.
absl::Status NoRollbackError();

}  // namespace deltaq::load
