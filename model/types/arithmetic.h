#pragma once

#include <optional>

#include "deltaq/value.h"

namespace deltaq {

// A key figure's range is symmetric, so this cannot overflow. Null stays null.
Value Negate(const Value& figure);

// Returns a + b, or nullopt if the sum does not fit the type. Null adds as
// zero, and two nulls give null.
std::optional<Value> Sum(const FieldType& type, const Value& a, const Value& b);

}  // namespace deltaq
