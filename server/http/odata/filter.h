#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "deltaq/schema.h"
#include "deltaq/subscription.h"

namespace deltaq::server::odata {

// Returns the range table that selects the same rows as a $filter. Refuses a
// filter for which there is none, such as an `or` between two fields.
absl::StatusOr<std::vector<Range>> ParseFilter(std::string_view filter,
                                               const Schema& schema);

// Returns the field of a property. A hidden field has none.
absl::StatusOr<size_t> FindProperty(std::string_view property,
                                    const Schema& schema);

}  // namespace deltaq::server::odata
