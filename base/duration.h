#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

// The one spelling of durations in flags and in every TOML file. Abseil's own
// has no days, and takes fractions and negative values.

namespace deltaq {

// A hundred years, so that adding a duration to today stays within every clock.
inline constexpr absl::Duration kLongestDuration = absl::Hours(24 * 36'525);

// Reads "0s", "250ms", "120s", "5m", "24h", "2d" and sums such as "1h30m". One
// space may stand before a unit.
absl::StatusOr<absl::Duration> ParseDuration(
    std::string_view text, absl::Duration max = kLongestDuration);

// Writes whole milliseconds in the largest unit that divides them.
std::string DurationToString(absl::Duration duration);

}  // namespace deltaq
