#pragma once

// PostgreSQL refuses to retype or drop a column that a view or a trigger uses.

#include <string>

#include "client/sql/dialect.h"

namespace deltaq::sql {

// Runs `statement`, which changes the column's type. It drops the views and
// triggers that use the column first, and then creates them again with their
// owners, options, grants and comments. If one of them cannot be created again
// as it was, the error names it. REQUIRES: a transaction is open.
absl::Status RetypeUnderDependents(Connection& db, const TableName& table,
                                   const std::string& column,
                                   const std::string& statement);

// Fails with the names of the views that use the column, if there are any.
absl::Status CheckNoViewUses(Connection& db, const TableName& table,
                             const std::string& column);

}  // namespace deltaq::sql
