#pragma once

#include <memory>

#include "client/sql/connection.h"
#include "client/sql/odbc_handle.h"

namespace deltaq::sql {

// The result of a statement that has been executed.
absl::StatusOr<std::unique_ptr<Rows>> ReadOdbcRows(OdbcHandle statement,
                                                   Dialect dialect);

}  // namespace deltaq::sql
