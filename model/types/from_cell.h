#pragma once

#include <optional>
#include <string>

#include "deltaq/cell.h"

namespace deltaq {

// Converts a cell to a value of `type`. Returns nullopt if the type takes no
// such cell, or would have to round it. The result may point into `buffer`.
std::optional<Value> FromCell(const FieldType& type, const Cell& cell,
                              std::string& buffer);

}  // namespace deltaq
