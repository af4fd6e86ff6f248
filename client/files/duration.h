#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace deltaq::files {

// Reads "0s", "250ms", "120s", "5m", "24h", "2d" and sums such as "1h30m".
absl::StatusOr<absl::Duration> ParseDuration(std::string_view text);

// In the largest unit that divides it, down to whole milliseconds.
std::string FormatDuration(absl::Duration duration);

}  // namespace deltaq::files
