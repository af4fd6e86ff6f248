#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "deltaq/column.h"
#include "deltaq/schema.h"

namespace deltaq {

struct ValueFault {
  size_t record = 0;
  std::string problem;
};

// Returns the first value that the field does not allow, if there is one.
std::optional<ValueFault> FindFault(const Field& field, const Column& column);

}  // namespace deltaq
