#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/definitions/proposal.h"

namespace deltaq::definitions {

// Proposes a definition that takes all of the data.
absl::StatusOr<DataSource> InferFromFile(const Proposal& proposal,
                                         const std::string& path,
                                         const files::FileSettings& settings);

}  // namespace deltaq::definitions
