#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "client/definitions/proposal.h"

namespace deltaq::definitions {

// Proposes a definition from the $metadata of the entity set at `url`. It reads
// no rows. Unless `proposal` names a key, the set's key is used.
absl::StatusOr<DataSource> InferFromOData(Proposal proposal,
                                          std::string_view url);

}  // namespace deltaq::definitions
