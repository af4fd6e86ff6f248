#include "client/files/duration.h"

#include <array>
#include <cstdint>

#include "client/files/text.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::files {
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

absl::StatusOr<absl::Duration> ParseDuration(std::string_view text) {
  absl::Duration sum;
  std::string_view rest = text;
  do {
    const auto count = ToInteger<int64_t>(ConsumeDigits(rest));
    const std::string_view name =
        rest.substr(0, rest.find_first_of("0123456789"));
    const auto* unit =
        std::ranges::find(kDurationUnits, name, &DurationUnit::name);
    if (!count || unit == kDurationUnits.end()) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("{} is not a duration such as 120s, 5m, 24h or 2d",
                      Excerpt(text)));
    }
    sum += absl::Milliseconds(unit->milliseconds) * *count;
    rest.remove_prefix(name.size());
  } while (!rest.empty());
  if (sum > absl::Hours(24 * 36'525)) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} is longer than 100 years", Excerpt(text)));
  }
  return sum;
}

std::string FormatDuration(absl::Duration duration) {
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

}  // namespace deltaq::files
