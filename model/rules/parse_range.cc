#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/rules/selection.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

struct RangeOperator {
  std::string_view symbol;
  Range::Sign sign;
  Range::Option option;
};

// The longer symbols come first.
constexpr auto kRangeOperators = std::to_array<RangeOperator>({
    {"!=", Range::Sign::kExclude, Range::Option::kEq},
    {"!~", Range::Sign::kExclude, Range::Option::kCp},
    {"<=", Range::Sign::kInclude, Range::Option::kLe},
    {">=", Range::Sign::kInclude, Range::Option::kGe},
    {"=", Range::Sign::kInclude, Range::Option::kEq},
    {"~", Range::Sign::kInclude, Range::Option::kCp},
    {"<", Range::Sign::kInclude, Range::Option::kLt},
    {">", Range::Sign::kInclude, Range::Option::kGt},
});

absl::Status NotASelection(std::string_view expression) {
  return Error(Reason::kInvalidArgument,
               fmt::format("{} is not a selection; write F=V, F!=V, F<V, F<=V, "
                           "F>V, F>=V, F=LOW..HIGH or F~PATTERN",
                           Quoted(expression)));
}

}  // namespace

absl::StatusOr<Range> ParseRange(std::string_view expression) {
  const size_t split =
      std::min(expression.find_first_of("=!<>~"), expression.size());
  const std::string_view rest = expression.substr(split);
  const auto* found = std::ranges::find_if(
      kRangeOperators,
      [&](const RangeOperator& each) { return rest.starts_with(each.symbol); });
  Range range;
  range.field =
      std::string(absl::StripAsciiWhitespace({expression.data(), split}));
  // Other languages' operators would be misread as the start of a value.
  if (found == kRangeOperators.end() || range.field.empty() ||
      rest.starts_with("==") || rest.starts_with("<>")) {
    return NotASelection(expression);
  }
  range.sign = found->sign;
  range.option = found->option;
  std::string_view value = rest.substr(found->symbol.size());
  // In "F = V" the spaces are layout. In "F= V" they belong to the value.
  if (expression[split - 1] == ' ') {
    value.remove_prefix(std::min(value.find_first_not_of(' '), value.size()));
  }
  const size_t dots = value.find("..");
  if (range.option == Range::Option::kEq && dots != std::string_view::npos) {
    range.option = Range::Option::kBt;
    range.high = value.substr(dots + 2);
    value = value.substr(0, dots);
  }
  range.low = value;
  return range;
}

}  // namespace deltaq
