// Spelling::ReadUsual. It runs for every cell of a file, so it allocates
// nothing and explains nothing.

#include <chrono>

#include "model/text/spelling.h"
#include "model/text/strings.h"
#include "model/types/type_ranges.h"

namespace deltaq::text {
namespace {

// Moves the leading digits into `number`, and returns how many there were. The
// number is right if it has at most 18 digits.
size_t TakeDigits(std::string_view& text, uint64_t& number) {
  size_t count = 0;
  for (; count < text.size() && IsDigit(text[count]); ++count) {
    number = number * 10 + (text[count] - '0');
  }
  text.remove_prefix(count);
  return count;
}

// Reads -1234 or -1234.5.
bool ReadUsualNumber(const FieldType& type, std::string_view text,
                     std::optional<char> decimal_separator, Value& value) {
  const bool negative = Consume(text, "-");
  uint64_t digits = 0;
  const size_t whole = TakeDigits(text, digits);
  size_t places = 0;
  if (Consume(text, ".")) {
    places = TakeDigits(text, digits);
    // Three digits after a point could be thousands.
    const bool is_decimal_point =
        decimal_separator ? *decimal_separator == '.' : places != 3;
    if (places == 0 || !is_decimal_point) {
      return false;
    }
  }
  if (!text.empty() || whole == 0 || whole + places > kInt64Digits ||
      places > type.scale ||
      (type.kind == Kind::kDecimal && whole + type.scale > type.length)) {
    return false;
  }
  const Int128 units = digits * kPowersOfTen[type.scale - places];
  value = negative ? -units : units;
  return true;
}

// Reads 2026-03-01.
bool ReadUsualDate(std::string_view text, Value& value) {
  uint64_t year = 0;
  uint64_t month = 0;
  uint64_t day = 0;
  if (TakeDigits(text, year) != 4 || !Consume(text, "-") ||
      TakeDigits(text, month) != 2 || !Consume(text, "-") ||
      TakeDigits(text, day) != 2 || !text.empty() || year == 0) {
    return false;
  }
  const std::chrono::year_month_day date(
      std::chrono::year(static_cast<int>(year)), std::chrono::month(month),
      std::chrono::day(day));
  if (!date.ok()) {
    return false;
  }
  value = Int128{std::chrono::sys_days(date).time_since_epoch().count()};
  return true;
}

}  // namespace

bool Spelling::ReadUsual(const FieldType& type, std::string_view text,
                         Value& value) const {
  bool fits = false;
  switch (type.kind) {
    case Kind::kInt:
    case Kind::kDecimal:
      return ReadUsualNumber(type, text, decimal_separator_, value);
    case Kind::kDate:
      return ReadUsualDate(text, value);
    case Kind::kText:
      fits = (type.length == 0 || text.size() <= type.length) &&
             IsPlainAscii(text);
      break;
    case Kind::kNumc:
      fits = text.size() == type.length && deltaq::AllDigits(text);
      break;
    default:
      break;
  }
  if (fits) {
    value = text;
  }
  return fits;
}

}  // namespace deltaq::text
