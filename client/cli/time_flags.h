#pragma once

// --since and --until, with times as people type them.

#include "client/cli/command.h"
#include "deltaq/v1/admin.pb.h"

namespace deltaq::cli {

Flag SinceFlag();
Flag UntilFlag();

// A time that cannot be read is a usage error, and so is an empty range.
absl::StatusOr<v1::TimeRange> TimeRangeOf(const Invocation& call);

}  // namespace deltaq::cli
