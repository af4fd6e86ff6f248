#pragma once

// What a database refuses in a table's definition, known before it is asked.

#include "absl/status/status.h"
#include "client/sql/dialect.h"

namespace deltaq::sql {

// Fails if the database cannot create `table`, with an error that names the
// fields and the way out. If text keys without a length are too many for the
// database's index, this gives each an equal share of it as its length.
absl::Status FitToTableLimits(const Dialect& dialect, TableDef& table);

}  // namespace deltaq::sql
