#include <algorithm>
#include <charconv>
#include <chrono>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/civil_time.h"
#include "base/hex.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "deltaq/value.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// Takes the parts of a value off the front of its text.
class Spelling {
 public:
  explicit Spelling(std::string_view text) : rest_(text) {}

  bool at_end() const { return rest_.empty(); }
  bool intact() const { return intact_; }
  void Require(bool condition) { intact_ = intact_ && condition; }

  bool Take(char c) {
    const bool found = rest_.starts_with(c);
    rest_.remove_prefix(found ? 1 : 0);
    return found;
  }

  std::string_view Digits(size_t at_most = std::string_view::npos) {
    size_t count = 0;
    while (count < rest_.size() && count < at_most &&
           absl::ascii_isdigit(rest_[count])) {
      ++count;
    }
    const std::string_view digits = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return digits;
  }

  int Number(size_t width) {
    const std::string_view digits = Digits(width);
    Require(digits.size() == width);
    int number = 0;
    for (const char digit : digits) {
      number = number * 10 + (digit - '0');
    }
    return number;
  }

  // 2026-03-01 or 20260301.
  int64_t Days() {
    const std::chrono::year year(Number(4));
    const bool dashes = Take('-');
    const std::chrono::month month(Number(2));
    Require(Take('-') == dashes);
    const std::chrono::year_month_day date(year, month,
                                           std::chrono::day(Number(2)));
    Require(date.ok());
    return std::chrono::sys_days(date).time_since_epoch().count();
  }

  // Like Days, but also takes 12345-03-01, and " BC" at the end of the text.
  int64_t DaysOfAnyYear() {
    constexpr std::string_view kEra = " BC";
    const bool before_christ = rest_.ends_with(kEra);
    rest_.remove_suffix(before_christ ? kEra.size() : 0);
    const size_t width = Spelling(rest_).Digits().size();
    const bool long_year = width >= 5 && width <= 7;
    if (!before_christ && !long_year) {
      return Days();
    }
    const int year = Number(long_year ? width : 4);
    Require(year > 0 && Take('-'));
    const int month = Number(2);
    Require(Take('-'));
    const int day = Number(2);
    const absl::CivilDay date(before_christ ? 1 - year : year, month, day);
    Require(date.month() == month && date.day() == day);
    return date - absl::CivilDay(1970, 1, 1);
  }

  // The digits after a point, if there is one.
  std::string_view Fraction() {
    if (!Take('.')) {
      return "";
    }
    const std::string_view digits = Digits();
    Require(!digits.empty());
    return digits;
  }

  // 12:30:00 or 123000.
  int64_t Seconds() {
    const int hour = Number(2);
    const bool colons = Take(':');
    const int minute = Number(2);
    Require(Take(':') == colons);
    const int second = Number(2);
    const int seconds = (hour * 60 + minute) * 60 + second;
    Require(minute < 60 && second < 60 && seconds <= kSecondsPerDay);
    return seconds;
  }

  // Z, +01, +0100, +01:00, or nothing for UTC.
  int64_t ZoneSeconds() {
    if (at_end() || Take('Z')) {
      return 0;
    }
    const bool west = Take('-');
    Require(west || Take('+'));
    const int hours = Number(2);
    const int minutes = Take(':') || !at_end() ? Number(2) : 0;
    Require(hours < 24 && minutes < 60);
    return (hours * 60 + minutes) * (west ? -60 : 60);
  }

 private:
  std::string_view rest_;
  bool intact_ = true;
};

absl::Status Misspelt(const FieldType& type, std::string_view text,
                      std::string_view example) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} is not a valid {}; write it like {}",
                           Quoted(text), type.ToString(), example));
}

absl::Status TooMany(std::string_view what, const FieldType& type,
                     std::string_view text) {
  return Error(Reason::kInvalidRecord,
               fmt::format("{} has too many {} for {}", Quoted(text), what,
                           type.ToString()));
}

Int128 DigitsValue(std::string_view digits) {
  Int128 number = 0;
  for (const char digit : digits) {
    number = number * 10 + (digit - '0');
  }
  return number;
}

// The digits after a point in units of `places`, unless that would round them.
std::optional<Int128> FractionUnits(std::string_view digits, size_t places) {
  digits = digits.substr(0, digits.find_last_not_of('0') + 1);
  if (digits.size() > places) {
    return std::nullopt;
  }
  return DigitsValue(digits) * kPowersOfTen[places - digits.size()];
}

absl::StatusOr<Value> ParseExact(const FieldType& type, std::string_view text) {
  const bool is_int = type.kind == Kind::kInt;
  Spelling spelling(text);
  const bool negative = !spelling.Take('+') && spelling.Take('-');
  std::string_view whole = spelling.Digits();
  const std::string_view fraction =
      !is_int && spelling.Take('.') ? spelling.Digits() : "";
  if (!spelling.at_end() || (whole.empty() && fraction.empty())) {
    return Misspelt(type, text, is_int ? "-1234" : "-1234.5");
  }
  whole.remove_prefix(std::min(whole.find_first_not_of('0'), whole.size()));
  if (whole.size() > (is_int ? kInt64Digits + 1 : type.length - type.scale)) {
    return TooMany("digits", type, text);
  }
  const std::optional<Int128> units = FractionUnits(fraction, type.scale);
  if (!units) {
    return TooMany("decimal places", type, text);
  }
  const Int128 number = DigitsValue(whole) * kPowersOfTen[type.scale] + *units;
  return Value(negative ? -number : number);
}

absl::StatusOr<Value> ParseFloat(const FieldType& type, std::string_view text) {
  const bool plus = text.starts_with('+') && !text.starts_with("+-");
  double number = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + (plus ? 1 : 0), text.end(), number);
  if (error == std::errc::result_out_of_range) {
    return Error(Reason::kInvalidRecord,
                 fmt::format("{} is out of range for float", Quoted(text)));
  }
  if (error != std::errc() || end != text.end()) {
    return Misspelt(type, text, "-1234.5 or 1.5e-7");
  }
  return Value(number);
}

absl::StatusOr<Value> ParseBool(const FieldType& type, std::string_view text) {
  if (text == "true" || text == "1") {
    return Value(Int128{1});
  }
  if (text == "false" || text == "0") {
    return Value(Int128{0});
  }
  return Misspelt(type, text, "true or false");
}

absl::StatusOr<Value> ParseTime(const FieldType& type, std::string_view text) {
  Spelling spelling(text);
  const Int128 seconds = spelling.Seconds();
  const std::string_view fraction = type.precision ? spelling.Fraction() : "";
  if (!spelling.intact() || !spelling.at_end()) {
    return Misspelt(type, text, "12:30:00");
  }
  const std::optional<Int128> ticks = FractionUnits(fraction, 7);
  if (!ticks) {
    return TooMany("decimal places", type, text);
  }
  return Value(type.precision ? seconds * kTicksPerSecond + *ticks : seconds);
}

absl::StatusOr<Int128> ParseDate(const FieldType& type, std::string_view text) {
  Spelling spelling(text);
  const Int128 days =
      type.extended ? spelling.DaysOfAnyYear() : spelling.Days();
  if (!spelling.intact() || !spelling.at_end()) {
    return Misspelt(type, text, "2026-03-01");
  }
  return days;
}

absl::StatusOr<Int128> ParseTimestamp(const FieldType& type,
                                      std::string_view text) {
  Spelling spelling(text);
  int64_t seconds =
      (type.extended ? spelling.DaysOfAnyYear() : spelling.Days()) *
      kSecondsPerDay;
  spelling.Require(spelling.Take('T') || spelling.Take(' '));
  seconds += spelling.Seconds();
  const std::string_view fraction = spelling.Fraction();
  seconds -= type.local ? 0 : spelling.ZoneSeconds();
  if (!spelling.intact() || !spelling.at_end()) {
    return Misspelt(
        type, text,
        type.local ? "2026-03-01T12:30:00" : "2026-03-01T12:30:00Z");
  }
  const std::optional<Int128> ticks = FractionUnits(fraction, 7);
  if (!ticks) {
    return TooMany("decimal places (over 7)", type, text);
  }
  return Int128{seconds} * kTicksPerSecond + *ticks;
}

absl::StatusOr<Value> ParseDateOrTimestamp(const FieldType& type,
                                           std::string_view text) {
  const Int128 infinity = InfinityOf(type);
  if (type.extended && absl::EqualsIgnoreCase(
                           {text.data(), text.size()},
                           text.starts_with('-') ? "-infinity" : "infinity")) {
    return Value(text.starts_with('-') ? -infinity : infinity);
  }
  DQ_ASSIGN(const Int128 number, type.kind == Kind::kDate
                                     ? ParseDate(type, text)
                                     : ParseTimestamp(type, text));
  // A finite value must not pass for an infinity, so it is put out of bounds.
  return Value(number == infinity || number == -infinity ? infinity + 1
                                                         : number);
}

absl::StatusOr<Value> ParseHex(const FieldType& type, std::string_view text,
                               std::string& buffer) {
  std::optional<std::string> bytes = DecodeHex(text);
  if (!bytes) {
    return Misspelt(type, text, "00ff1a, two hex digits a byte");
  }
  buffer = *std::move(bytes);
  return Value(std::string_view(buffer));
}

Value PadNumc(const FieldType& type, std::string_view text,
              std::string& buffer) {
  if (text.size() >= type.length || !AllDigits(text)) {
    return text;
  }
  // `text` may lie in the buffer.
  buffer.assign(text).insert(0, type.length - text.size(), '0');
  return std::string_view(buffer);
}

absl::StatusOr<Value> ParseSpelling(const FieldType& type,
                                    std::string_view text,
                                    std::string& buffer) {
  switch (type.kind) {
    case Kind::kText:
      return Value(text);
    case Kind::kNumc:
      return PadNumc(type, text, buffer);
    case Kind::kInt:
    case Kind::kDecimal:
      return ParseExact(type, text);
    case Kind::kFloat:
      return ParseFloat(type, text);
    case Kind::kBool:
      return ParseBool(type, text);
    case Kind::kTime:
      return ParseTime(type, text);
    case Kind::kDate:
    case Kind::kTimestamp:
      return ParseDateOrTimestamp(type, text);
    case Kind::kBytes:
      break;
  }
  return ParseHex(type, text, buffer);
}

}  // namespace

absl::StatusOr<Value> ParseValue(const FieldType& type, std::string_view text,
                                 std::string& buffer) {
  if (text.empty()) {
    const bool is_value = type.kind == Kind::kText || type.kind == Kind::kBytes;
    return is_value ? Value(text) : Value(Null{});
  }
  absl::StatusOr<Value> value = ParseSpelling(type, text, buffer);
  if (value.ok()) {
    const std::string why = WhyNotHeld(type, /*key_figure=*/false, *value);
    if (!why.empty()) {
      return Error(Reason::kInvalidRecord, why);
    }
  }
  return value;
}

}  // namespace deltaq
