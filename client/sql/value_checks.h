#pragma once

// A column with a native type, or for an extended field, may hold fewer values
// than its field. These checks keep a database from changing such a value.

#include <string>

#include "absl/status/status.h"
#include "client/sql/dialect.h"
#include "deltaq/column.h"

namespace deltaq::sql {

// Fails if converting the table's column to the native type of `column` would
// change a value that it holds.
absl::Status CheckConversion(Connection& db, const TableName& table,
                             const ColumnDef& column);

// Fails, naming the column and the way out, if the database would refuse or
// change one of the values. If ChecksInDatabase, this runs statements,
// and a failure may spoil the transaction.
absl::Status CheckValues(Connection& db, const ColumnDef& column,
                         const Column& values);
bool ChecksInDatabase(const Dialect& dialect, const ColumnDef& column,
                      const Column& values);

}  // namespace deltaq::sql
