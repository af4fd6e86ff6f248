#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "deltaq/value.h"
#include "model/text/text_cell.h"

namespace deltaq::odata {

// Reads a value as OData v2 spells it in JSON. It keeps the value exactly, or
// refuses it. The result may point into `cell` or into `buffer`.
absl::StatusOr<Value> ReadValue(const FieldType& type,
                                const text::TextCell& cell,
                                std::string& buffer);

}  // namespace deltaq::odata
