#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/value.h"

namespace deltaq::load {

// Reads a number in any notation as an int or a decimal. It rounds half away
// from zero, as SQL does, so a negated number gives the negated result.
absl::StatusOr<Value> RoundToType(const FieldType& type,
                                  std::string_view number);

// The same for the result of arithmetic on doubles, whose digits after the
// fifteenth are noise. Fails if the type needs more.
absl::StatusOr<Value> RoundDoubleToType(const FieldType& type, double number);

// Returns the nearest double. Fails if that would lose digits.
absl::StatusOr<double> DecimalAsDouble(const FieldType& type, Int128 units);

}  // namespace deltaq::load
