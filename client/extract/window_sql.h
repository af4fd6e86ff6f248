#pragma once

// The SQL of a generic delta. The database only narrows the rows down, with a
// condition that can use an index and holds however the values are spelled.
// Window::Admit then decides on each row.

#include <string>

#include "client/extract/source_dialect.h"
#include "client/extract/window.h"

namespace deltaq::extract {

// The column of the delta field.
struct DeltaColumn {
  const SourceDialect* dialect;
  // What the statement calls the column.
  std::string expression;
  sql::ResultColumn declared;
};

// Returns a condition that holds for every row in the window, and few others.
// REQUIRES: this is not the job's first run.
std::string NearWindow(const Window& window, const DeltaColumn& column);

// Returns what ORDER BY needs to put rows with later values last.
std::string SortOrder(const GenericDelta& delta, const DeltaColumn& column);

// Whether the column may hold its times or days as text or as numbers.
bool HasEncodedTimes(const GenericDelta& delta, const DeltaColumn& column);

// Returns a condition that holds where the column is null, blank or SAP's
// initial value.
std::string WithoutValue(const GenericDelta& delta, const DeltaColumn& column);

// Fails if rows may reach the database after their window has passed.
// REQUIRES: the open transaction has looked up the relation to be read.
absl::Status CheckDataIsCurrent(sql::Connection& database);

// Fails on a value such as 1772355600 or 01.03.2026. Those sort before every
// window, so no run would select them.
absl::Status CheckLeastValue(sql::Connection& database,
                             const Relation& relation, const Window& window,
                             const DeltaColumn& column);

}  // namespace deltaq::extract
