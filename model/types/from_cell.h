#pragma once

#include <optional>
#include <string>

#include "deltaq/cell.h"

namespace deltaq {

// Nullopt if the type takes no such cell, or only by rounding it. The result
// may point into `buffer`.
std::optional<Value> FromCell(const FieldType& type, const Cell& cell,
                              std::string& buffer);

}  // namespace deltaq
