#pragma once

#include "absl/status/statusor.h"
#include "client/pipeline/context.h"

namespace deltaq::pipeline {

// Deletes the pipeline's subscription and DataSources, and all that it has
// created in the source. The target's tables stay, and so does a DataSource
// that another subscription has. Each step gives a notice. It refuses while a
// live process has the turn. After any error, it can be called again.
//
// Returns whether there was anything to remove.
absl::StatusOr<bool> RemovePipeline(const Context& context);

}  // namespace deltaq::pipeline
