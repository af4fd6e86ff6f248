#include "files/xlsx_numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/civil_time.h"
#include "fmt/format.h"
#include "model/text/number_spelling.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

using StyleKind = NumberStyle::Kind;

// Spreadsheets keep and show this many digits. A double's further ones are
// noise.
constexpr int kSheetDigits = 15;
constexpr size_t kMaxFormatPlaces = 40;

bool HasAnyOf(std::string_view code, std::string_view characters) {
  return code.find_first_of(characters) != std::string_view::npos;
}

// Returns a format's code in lower case, without its literal text, colours and
// locales. Of a condition it leaves "<", and of [h], [m] or [s] it leaves "[h".
std::string FormatSymbols(std::string_view code) {
  std::string symbols;
  for (size_t i = 0; i < code.size(); ++i) {
    const char c = code[i];
    if (c == '\\' || c == '_' || c == '*') {
      ++i;
    } else if (c == '"' || c == '[') {
      const size_t end =
          std::min(code.find(c == '"' ? '"' : ']', i + 1), code.size());
      const std::string_view inside = code.substr(i + 1, end - i - 1);
      if (c == '[' &&
          text::IsOneOf(inside, {"h", "hh", "m", "mm", "s", "ss"})) {
        symbols += "[h";
      } else if (c == '[' && HasAnyOf(inside.substr(0, 1), "<=>")) {
        symbols += '<';
      }
      i = end;
    } else {
      symbols += absl::ascii_tolower(c);
    }
  }
  return absl::StrReplaceAll(symbols, {{"general", ""},
                                       {"am/pm", "h"},
                                       {"a/p", "h"},
                                       {"s.000", "s"},
                                       {"s.00", "s"},
                                       {"s.0", "s"}});
}

StyleKind KindWithoutDigits(std::string_view symbols) {
  if (HasAnyOf(symbols, "[")) {
    return StyleKind::kDuration;
  }
  if (HasAnyOf(symbols, "hs")) {
    return HasAnyOf(symbols, "yd") ? StyleKind::kDateAndTime : StyleKind::kTime;
  }
  return HasAnyOf(symbols, "ymd") ? StyleKind::kDate : StyleKind::kGeneral;
}

NumberStyle StyleOfSection(std::string_view symbols) {
  const size_t last_digit = symbols.find_last_of("0#?");
  if (last_digit == std::string_view::npos ||
      symbols.find("s.0") != std::string_view::npos ||
      symbols.find("s0") != std::string_view::npos) {
    return {KindWithoutDigits(symbols)};
  }
  const std::string_view digits = symbols.substr(0, last_digit + 1);
  const bool in_thousands = symbols.substr(last_digit + 1).starts_with(',') ||
                            digits.find(",.") != std::string_view::npos;
  if (in_thousands || HasAnyOf(digits, "/") ||
      digits.find("e+") != std::string_view::npos ||
      digits.find("e-") != std::string_view::npos) {
    return {};
  }
  const auto count = [](std::string_view part, std::string_view wanted) {
    return static_cast<int>(std::min<size_t>(
        kMaxFormatPlaces, std::ranges::count_if(part, [&](char c) {
          return wanted.find(c) != std::string_view::npos;
        })));
  };
  const std::string_view whole = digits.substr(0, digits.find('.'));
  const std::string_view places = digits.substr(whole.size());
  const int shift = 2 * count(symbols, "%");
  return {StyleKind::kFixed, shift > 0 ? 0 : count(whole, "0"),
          count(places, "0") + shift, count(places, "0#?") + shift};
}

// digits * 10^exponent.
struct SheetDecimal {
  static SheetDecimal Of(double magnitude) {
    // Such as 1.23450000000000e+03.
    const std::string spelled =
        fmt::format("{:.{}e}", magnitude, kSheetDigits - 1);
    SheetDecimal decimal;
    for (const char c : std::string_view(spelled).substr(0, kSheetDigits + 1)) {
      decimal.digits =
          c == '.' ? decimal.digits : decimal.digits * 10 + c - '0';
    }
    std::string_view power = std::string_view(spelled).substr(kSheetDigits + 2);
    text::Consume(power, "+");
    decimal.exponent =
        text::ToInteger<int>(power).value_or(0) - kSheetDigits + 1;
    return decimal;
  }

  // A half goes up, as in a spreadsheet.
  SheetDecimal RoundedTo(int places) const {
    const int dropped = -exponent - places;
    if (dropped > kSheetDigits) {
      return {0, exponent};
    }
    int64_t unit = 1;
    for (int i = 0; i < dropped; ++i) {
      unit *= 10;
    }
    return {(digits + unit / 2) / unit * unit, exponent};
  }

  int64_t digits = 0;
  int exponent = 0;
};

// A difference such as 100.1 - 100 has its noise within the 15 digits, as in
// 0.0999999999999943. The General format shows at most nine places.
SheetDecimal WithoutNoise(SheetDecimal result) {
  const SheetDecimal clean = result.RoundedTo(6);
  const bool is_close =
      std::abs(clean.digits - result.digits) <= result.digits / 10'000'000;
  return is_close && clean.digits == result.RoundedTo(9).digits ? clean
                                                                : result;
}

// Whether 15 digits would cut a typed number within its first four places, as
// they do 12345678901234.56. What lies further on is noise.
bool LosesPlaces(double value) {
  return std::abs(value) >= 1e11 &&
         std::strtod(fmt::format("{:.{}g}", value, kSheetDigits).c_str(),
                     nullptr) != value;
}

// A number of over 15 digits may have lost some when it was typed. It gets the
// spelling that exact fields refuse for that reason.
std::string SpellLongNumber(double value, std::string_view stored) {
  constexpr double kExactIntegers = 9'007'199'254'740'992;
  std::string_view digits = stored;
  text::Consume(digits, "-");
  if (std::abs(value) < kExactIntegers && text::AllDigits(digits) &&
      !digits.ends_with('0')) {
    return std::string(stored);
  }
  return fmt::format("{:.{}G}", value, kSheetDigits);
}

SpelledCell SpellAsNumber(double value, StoredNumber stored,
                          const NumberStyle& style, bool round_as_shown) {
  SpelledCell cell{text::TextCell::Kind::kNumber};
  if (std::abs(value) >= 1e15) {
    cell.text = SpellLongNumber(value, stored.text);
    return cell;
  }
  if (!stored.is_formula_result && LosesPlaces(value)) {
    cell.text = fmt::format("{}", value);
    return cell;
  }
  const SheetDecimal exact = SheetDecimal::Of(std::abs(value));
  SheetDecimal decimal =
      round_as_shown && stored.is_formula_result && style.most_places <= 9
          ? WithoutNoise(exact)
          : exact;
  // More than this may be part of the result, so the user hears of it.
  cell.is_rounded =
      std::abs(decimal.digits - exact.digits) > exact.digits / 10'000'000'000;
  if (style.kind == StyleKind::kFixed && round_as_shown) {
    const SheetDecimal shown = exact.RoundedTo(style.most_places);
    cell.is_rounded |= shown.digits != decimal.digits;
    decimal = shown;
  }
  const std::string digits = std::to_string(decimal.digits);
  text::SpelledNumber number;
  number.whole = digits;
  number.exponent = decimal.exponent;
  text::AppendPlain(number, cell.text);
  const int whole =
      static_cast<int>(std::min(cell.text.find('.'), cell.text.size()));
  if (style.least_places > 0) {
    cell.text += std::cmp_equal(whole, cell.text.size()) ? "." : "";
    cell.text.resize(
        std::max<size_t>(cell.text.size(), whole + 1 + style.least_places),
        '0');
  }
  cell.text.insert(0, std::max(style.least_digits - whole, 0), '0');
  cell.text.insert(0, value < 0 && decimal.digits != 0 ? "-" : "");
  return cell;
}

std::optional<absl::CivilDay> DayOfSerial(int64_t serial, DateSystem dates) {
  constexpr int64_t kFalseLeapDay = 60;
  absl::CivilDay day = (dates.from_1904 ? absl::CivilDay(1904, 1, 1)
                                        : absl::CivilDay(1899, 12, 30)) +
                       serial;
  if (!dates.counts_evenly) {
    if (serial < 0 ||
        (!dates.from_1904 && (serial == 0 || serial == kFalseLeapDay))) {
      return std::nullopt;
    }
    day += !dates.from_1904 && serial < kFalseLeapDay ? 1 : 0;
  }
  // Before 1583, LibreOffice shows the Julian calendar.
  return day.year() >= 1583 && day.year() <= 9999 ? std::optional(day)
                                                  : std::nullopt;
}

std::string SpellMilliseconds(int64_t time) {
  return fmt::format(
      "{:02}:{:02}:{:02}{}", time / 3'600'000, time / 60'000 % 60,
      time / 1000 % 60,
      time % 1000 == 0 ? "" : fmt::format(".{:03}", time % 1000));
}

// A format never drops a part of a date or a time, since the usual ones hide
// the seconds or even the day.
std::optional<std::string> SpellAsMoment(double serial, StyleKind kind,
                                         DateSystem dates) {
  constexpr int64_t kDay = 86'400'000;
  if (std::abs(serial) > 1e7) {
    return std::nullopt;
  }
  const int64_t total = std::llround(serial * kDay);
  if (kind == StyleKind::kDuration ||
      (kind == StyleKind::kTime && total >= 0 && total <= kDay)) {
    return (total < 0 ? "-" : "") + SpellMilliseconds(std::abs(total));
  }
  const int64_t time = (total % kDay + kDay) % kDay;
  const std::optional<absl::CivilDay> day =
      DayOfSerial((total - time) / kDay, dates);
  if (!day || (kind == StyleKind::kTime && total < 0)) {
    return std::nullopt;
  }
  const std::string date =
      fmt::format("{}-{:02}-{:02}", day->year(), day->month(), day->day());
  return kind == StyleKind::kDate && time == 0
             ? date
             : date + " " + SpellMilliseconds(time);
}

}  // namespace

NumberFormat NumberFormat::Parse(std::string_view code) {
  const std::string symbols = FormatSymbols(code);
  const std::vector<std::string> sections =
      absl::StrSplit(symbols, absl::MaxSplits(';', 2));
  const NumberStyle first = StyleOfSection(sections[0]);
  if (first.kind > StyleKind::kFixed) {
    return {first, first};
  }
  // With conditions, the sections do not go by the sign.
  if (HasAnyOf(symbols, "<")) {
    return {};
  }
  return {first, sections.size() > 1 ? StyleOfSection(sections[1]) : first};
}

NumberFormat NumberFormat::BuiltIn(uint32_t id) {
  struct Range {
    uint32_t first;
    uint32_t last;
    std::string_view code;
  };
  // From ECMA-376, part 1, 18.8.30. The ranges from 27 to 36 and from 50 on are
  // East Asian and Thai. Currencies are left out: their places are the
  // locale's.
  static constexpr auto kRanges = std::to_array<Range>(
      {{1, 1, "0"},     {2, 2, "0.00"},    {3, 3, "0"},     {4, 4, "0.00"},
       {9, 9, "0%"},    {10, 10, "0.00%"}, {14, 17, "d"},   {18, 21, "h"},
       {22, 22, "d h"}, {27, 31, "d"},     {32, 33, "h"},   {34, 36, "d"},
       {37, 38, "0"},   {39, 40, "0.00"},  {41, 42, "0"},   {43, 44, "0.00"},
       {45, 45, "h"},   {46, 46, "[h]"},   {47, 47, "h"},   {50, 58, "d"},
       {71, 74, "d"},   {75, 76, "h"},     {77, 77, "d h"}, {78, 78, "h"},
       {79, 79, "[h]"}, {80, 80, "h"},     {81, 81, "d"}});
  for (const Range& range : kRanges) {
    if (id >= range.first && id <= range.last) {
      return Parse(range.code);
    }
  }
  return {};
}

std::optional<SpelledCell> SpellNumber(StoredNumber number,
                                       const NumberFormat& format,
                                       DateSystem dates, bool round_as_shown) {
  double value = 0;
  const char* end = number.text.data() + number.text.size();
  const auto [stop, error] = std::from_chars(number.text.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) {
    return std::nullopt;
  }
  const NumberStyle& style = value < 0 ? format.negative : format.positive;
  if (style.kind <= StyleKind::kFixed) {
    return SpellAsNumber(value, number, style, round_as_shown);
  }
  if (std::optional<std::string> moment =
          SpellAsMoment(value, style.kind, dates)) {
    return SpelledCell{text::TextCell::Kind::kBare, *std::move(moment)};
  }
  return SpelledCell{text::TextCell::Kind::kUnreadable,
                     fmt::format("day {}", number.text)};
}

}  // namespace deltaq::files
