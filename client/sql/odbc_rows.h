#pragma once

#include <memory>

#include "client/sql/connection.h"
#include "client/sql/odbc_handle.h"

namespace deltaq::sql {

// The result of a statement that has been executed. Its text is read as UTF-16
// if `wide_text`, else as UTF-8.
absl::StatusOr<std::unique_ptr<Rows>> ReadOdbcRows(OdbcHandle statement,
                                                   bool wide_text);

}  // namespace deltaq::sql
