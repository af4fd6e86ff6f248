#pragma once

#include "absl/status/status.h"

namespace deltaq {

// Returns a retryable error while the process has only its reserve of file
// descriptors left: a quarter of its limit, and at most 1,024.
absl::Status CheckSpareDescriptors();

}  // namespace deltaq
