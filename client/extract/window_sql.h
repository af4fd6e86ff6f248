#pragma once

// The database narrows the rows down, in a way that an index on the delta field
// serves and that holds for every spelling of its values. Window::Admit
// decides.

#include <string>
#include <string_view>

#include "client/extract/window.h"
#include "client/sql/connection.h"
#include "client/sql/dialect.h"

namespace deltaq::extract {

struct DeltaColumn {
  const sql::Dialect& dialect;
  // As a statement names it.
  std::string expression;
  sql::ResultColumn declared;
};

// Holds for all rows that a later run than the first selects, and for few more.
std::string NearWindow(const Window& window, const DeltaColumn& column);

// Whether it holds times or days as text or numbers, in some spelling.
bool SpellsTimes(const GenericDelta& delta, const DeltaColumn& column);

// Holds for the rows whose delta field is null, blank or initial.
std::string WithoutValue(const GenericDelta& delta, const DeltaColumn& column);

}  // namespace deltaq::extract
