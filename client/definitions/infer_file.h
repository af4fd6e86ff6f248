#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/definitions/proposal.h"

namespace deltaq::definitions {

// Proposes a definition under which `deltaq push` takes the whole file, or
// fails with the error that the push would give.
absl::StatusOr<DataSource> InferFromFile(const Proposal& proposal,
                                         const std::string& path,
                                         const files::FileSettings& settings);

}  // namespace deltaq::definitions
