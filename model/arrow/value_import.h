#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "deltaq/value.h"
#include "model/arrow/array.h"

namespace deltaq::arrow {

// Returns an Arrow value as one of a field's type, or says why that would
// change it. docs/arrow.md has the rules. The result may point into the array
// or into `buffer`. REQUIRES: the value is not null.
absl::StatusOr<Value> ImportValue(Place value, const FieldType& type,
                                  std::string& buffer);

}  // namespace deltaq::arrow
