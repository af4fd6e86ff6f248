#pragma once

// The flags and options that `deltaq load` and `deltaq verify` share.

#include <memory>
#include <vector>

#include "client/cli/command.h"
#include "client/load/transform/transforming_target.h"
#include "deltaq/consumer.h"
#include "deltaq/loader.h"

namespace deltaq::cli {

// Returns the flags that name a subscription and its target, followed by
// `others`.
std::vector<Flag> WithTargetFlags(const std::vector<Flag>& others);

absl::StatusOr<std::unique_ptr<load::TransformingTarget>> TargetOf(
    const Invocation& call, const Consumer& consumer);

// Returns options with the flags' limits, which report progress, requests and
// retries on standard error.
LoadOptions LoadOptionsOf(const Invocation& call);

}  // namespace deltaq::cli
