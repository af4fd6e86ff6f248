#include "base/duration.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/utf8.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

struct DurationUnit {
  std::string_view name;
  int64_t milliseconds;
};

constexpr std::array<DurationUnit, 5> kDurationUnits = {{{"d", 86'400'000},
                                                         {"h", 3'600'000},
                                                         {"m", 60'000},
                                                         {"s", 1000},
                                                         {"ms", 1}}};

}  // namespace

absl::StatusOr<absl::Duration> ParseDuration(std::string_view text,
                                             absl::Duration max) {
  absl::Duration sum;
  std::string_view rest = text;
  do {
    int64_t count = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), count);
    const bool counted = error == std::errc() && !rest.starts_with('-');
    rest.remove_prefix(end - rest.begin());
    rest.remove_prefix(rest.starts_with(' ') ? 1 : 0);
    const std::string_view name =
        rest.substr(0, rest.find_first_of("0123456789"));
    const auto* unit =
        std::ranges::find(kDurationUnits, name, &DurationUnit::name);
    if (!counted || unit == kDurationUnits.end()) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("{} is not a duration such as 120s, 5m, 24h or 2d",
                      utf8::Excerpt(text)));
    }
    sum += absl::Milliseconds(unit->milliseconds) * count;
    rest.remove_prefix(name.size());
  } while (!rest.empty());
  if (sum > max) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is longer than {}", utf8::Excerpt(text),
                             max == kLongestDuration ? "100 years"
                                                     : DurationToString(max)));
  }
  return sum;
}

std::string DurationToString(absl::Duration duration) {
  const int64_t milliseconds = absl::ToInt64Milliseconds(duration);
  if (milliseconds == 0) {
    return "0s";
  }
  const auto* unit =
      std::ranges::find_if(kDurationUnits, [&](const DurationUnit& each) {
        return milliseconds % each.milliseconds == 0;
      });
  return fmt::format("{}{}", milliseconds / unit->milliseconds, unit->name);
}

}  // namespace deltaq
