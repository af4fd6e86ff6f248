#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "client/definitions/proposal.h"

namespace deltaq::definitions {

// Proposes a definition for whichever of `table` and `query` is not empty. Its
// types hold every value that is there now. Unless `proposal` names a key, the
// table's primary key is used.
absl::StatusOr<DataSource> InferFromDatabase(const Proposal& proposal,
                                             std::string_view url,
                                             std::string_view table,
                                             std::string_view query);

}  // namespace deltaq::definitions
