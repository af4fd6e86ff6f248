#include "client/load/transform/rounding.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/check.h"
#include "base/try.h"
#include "base/utf8.h"
#include "client/sql/dialect.h"
#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq::load {
namespace {

// A double holds every number of fewer units exactly enough to round it back.
constexpr Int128 kUnitsBeyondDouble = 1'000'000'000'000'000;

// Returns the number in units of its `scale`th place, or nullopt if it is none,
// or has more digits than any decimal.
std::optional<Int128> RoundedUnits(std::string_view number, int scale) {
  const bool is_negative = number.starts_with('-');
  number.remove_prefix(is_negative ? 1 : 0);
  const size_t exponent_at =
      std::min(number.find_first_of("eE"), number.size());
  int32_t exponent = 0;
  if (exponent_at < number.size() &&
      !absl::SimpleAtoi(std::string(number.substr(exponent_at + 1)),
                        &exponent)) {
    return std::nullopt;
  }
  std::string digits(number.substr(0, exponent_at));
  const size_t point = std::min(digits.find('.'), digits.size());
  digits.erase(point, 1);
  if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) {
    return std::nullopt;
  }
  const size_t zeros = std::min(digits.find_first_not_of('0'), digits.size());
  digits.erase(0, zeros);
  const int64_t kept = static_cast<int64_t>(point) -
                       static_cast<int64_t>(zeros) + exponent + scale;
  if (digits.empty() || kept < 0) {
    return 0;
  }
  if (kept > int64_t{sql::kWidestDecimal}) {
    return std::nullopt;
  }
  digits.resize(kept + 1, '0');
  Int128 units = 0;
  for (int64_t i = 0; i < kept; ++i) {
    units = units * 10 + (digits[i] - '0');
  }
  units += digits.back() >= '5' ? 1 : 0;
  return is_negative ? -units : units;
}

bool IsBeyondDouble(Int128 units) {
  return units >= kUnitsBeyondDouble || units <= -kUnitsBeyondDouble;
}

absl::Status TooManyDigits(const FieldType& type, Int128 units) {
  return Error(
      Reason::kLimitExceeded,
      fmt::format("{} has more than the 15 digits that SQLite computes with",
                  FormatValue(type, units)));
}

}  // namespace

absl::StatusOr<Value> RoundToType(const FieldType& type,
                                  std::string_view number) {
  const std::optional<Int128> units = RoundedUnits(number, type.scale);
  if (!units) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} does not fit {}", utf8::Excerpt(number),
                             type.ToString()));
  }
  const FieldType widest{FieldType::Kind::kDecimal, sql::kWidestDecimal,
                         type.scale};
  std::string buffer;
  return ParseValue(type, FormatValue(widest, *units), buffer);
}

absl::StatusOr<Value> RoundDoubleToType(const FieldType& type, double number) {
  DQ_ASSIGN(const Value value,
            RoundToType(type, fmt::format("{:.15g}", number)));
  if (const Int128 units = std::get<Int128>(value); IsBeyondDouble(units)) {
    return TooManyDigits(type, units);
  }
  return value;
}

absl::StatusOr<double> DecimalAsDouble(const FieldType& type, Int128 units) {
  Int128 significant = units;
  while (IsBeyondDouble(significant) && significant % 10 == 0) {
    significant /= 10;
  }
  if (IsBeyondDouble(significant)) {
    return TooManyDigits(type, units);
  }
  double number = 0;
  const bool is_number = absl::SimpleAtod(FormatValue(type, units), &number);
  DQ_CHECK(is_number, "a decimal's text is a number");
  return number;
}

}  // namespace deltaq::load
