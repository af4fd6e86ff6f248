#include "model/text/number_spelling.h"

#include <algorithm>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::text {
namespace {

// Beyond that of any double.
constexpr int kMaxExponent = 400;

bool ConsumeMinus(std::string_view& text) {
  constexpr std::string_view kMinusSign = "\u2212";
  if (text.starts_with('(') && ConsumeLast(text, ")")) {
    return Consume(text, "(");
  }
  if (Consume(text, "+") || ConsumeLast(text, "+")) {
    return false;
  }
  return Consume(text, "-") || ConsumeLast(text, "-") ||
         Consume(text, kMinusSign);
}

// Groups of three after the first, or of two as in 12,34,567.
bool ConsumeGroups(std::string_view& text, std::string_view first_group,
                   char decimal_separator) {
  const std::string_view other = decimal_separator == '.' ? "," : ".";
  for (const std::string_view mark : std::initializer_list<std::string_view>{
           other, " ", "'", kNoBreakSpace, "\u202F", "\u2019"}) {
    if (!text.starts_with(mark)) {
      continue;
    }
    size_t size = 0;
    while (Consume(text, mark)) {
      size = ConsumeDigits(text).size();
      if (size != 3 && (size != 2 || mark != ",")) {
        return false;
      }
    }
    return size == 3 && !first_group.empty() && first_group.size() <= 3 &&
           first_group[0] != '0';
  }
  return true;
}

bool ConsumeExponent(std::string_view& text, SpelledNumber& number) {
  const bool like_spreadsheet = text.starts_with("E+");
  if (!Consume(text, "e") && !Consume(text, "E")) {
    return true;
  }
  const bool down = !Consume(text, "+") && Consume(text, "-");
  const std::optional<int> size = ToInteger<int>(ConsumeDigits(text));
  if (!size || *size > kMaxExponent) {
    return false;
  }
  number.exponent = down ? -*size : *size;
  number.shortened = like_spreadsheet && *size >= 11 &&
                     !number.fraction.empty() &&
                     number.fraction.size() < static_cast<size_t>(*size);
  return true;
}

}  // namespace

std::optional<SpelledNumber> SplitNumber(std::string_view text,
                                         char decimal_separator) {
  SpelledNumber number;
  number.negative = ConsumeMinus(text);
  text = Trim(text);
  const std::string_view start = text;
  const std::string_view first_group = ConsumeDigits(text);
  if (!text.empty() && text[0] != decimal_separator &&
      !ConsumeGroups(text, first_group, decimal_separator)) {
    return std::nullopt;
  }
  number.whole = start.substr(0, start.size() - text.size());
  if (Consume(text, {&decimal_separator, 1})) {
    number.fraction = ConsumeDigits(text);
  }
  if ((number.whole.empty() && number.fraction.empty()) ||
      !ConsumeExponent(text, number) || !text.empty()) {
    return std::nullopt;
  }
  // Nobody groups the digits before an exponent.
  const bool grouped = number.whole.size() > first_group.size();
  if (grouped && start.find_first_of("eE") != std::string_view::npos) {
    return std::nullopt;
  }
  return number;
}

absl::StatusOr<SpelledNumber> ReadNumber(
    std::string_view text, std::optional<char> decimal_separator) {
  if (decimal_separator) {
    if (const auto number = SplitNumber(text, *decimal_separator)) {
      return *number;
    }
  }
  const std::optional<SpelledNumber> with_point = SplitNumber(text, '.');
  const std::optional<SpelledNumber> with_comma = SplitNumber(text, ',');
  std::string problem;
  if (!with_point && !with_comma) {
    problem = "is not a number";
  } else if (decimal_separator) {
    problem = fmt::format("is not a number with a decimal {}",
                          *decimal_separator == '.' ? "point" : "comma");
  } else if (with_point && with_comma &&
             with_point->whole != with_comma->whole) {
    problem =
        "may have decimals or thousands, and the file does not settle which; "
        "add --decimal-separator point or --decimal-separator comma";
  } else {
    return with_point ? *with_point : *with_comma;
  }
  return Error(Reason::kInvalidRecord,
               fmt::format("{} {}", Excerpt(text), problem));
}

void AppendPlain(const SpelledNumber& number, std::string& out) {
  std::string digits;
  std::ranges::copy_if(number.whole, std::back_inserter(digits), IsDigit);
  ptrdiff_t point = std::ssize(digits) + number.exponent;
  digits += number.fraction;
  if (point < 1) {
    digits.insert(0, 1 - point, '0');
    point = 1;
  }
  const auto whole_size = static_cast<size_t>(point);
  // Npos + 1 is 0.
  digits.resize(std::max(whole_size, digits.find_last_not_of('0') + 1), '0');
  const size_t first = std::min(digits.find_first_not_of('0'), whole_size - 1);
  if (number.negative) {
    out += '-';
  }
  out.append(digits, first, whole_size - first);
  if (digits.size() > whole_size) {
    out += '.';
    out.append(digits, whole_size);
  }
}

}  // namespace deltaq::text
