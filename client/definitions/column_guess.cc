#include "client/definitions/column_guess.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <string>

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/number_spelling.h"
#include "model/text/strings.h"

namespace deltaq::definitions {
namespace {

constexpr size_t kMaxDecimalDigits = 38;

// +4930123 is a phone number, 12E3 a code and 007.5 a label.
bool LooksLikeNumber(std::string_view text) {
  auto number = text::SplitNumber(text, '.');
  number = number ? number : text::SplitNumber(text, ',');
  const bool bare_exponent =
      number && number->fraction.empty() &&
      text.find_first_of("eE") != std::string_view::npos &&
      text.find_first_of("+-", 1) == std::string_view::npos;
  return number && !bare_exponent &&
         !(text.starts_with('+') && number->fraction.empty()) &&
         (number->whole.size() < 2 || number->whole[0] != '0');
}

// Whether a double gives all of the number's digits back.
bool FitsFloat(const text::SpelledNumber& number) {
  std::string plain;
  text::AppendPlain(number, plain);
  std::string digits;
  std::ranges::copy_if(plain, std::back_inserter(digits), text::IsDigit);
  digits.erase(digits.find_last_not_of('0') + 1);
  digits.erase(0, digits.find_first_not_of('0'));
  double value = 0;
  if (digits.size() > std::numeric_limits<double>::max_digits10 ||
      std::from_chars(plain.data(), plain.data() + plain.size(), value).ec !=
          std::errc()) {
    return false;
  }
  if (digits.empty()) {
    return true;
  }
  std::string back = fmt::format("{:.{}e}", std::abs(value), digits.size() - 1);
  std::erase(back, '.');
  return back.starts_with(digits);
}

}  // namespace

void ColumnGuess::Classify(std::string_view text, bool is_number) {
  text = text::Trim(text);
  if (text.empty()) {
    return;
  }
  any_ = true;
  shortest_ = std::min(shortest_, text.size());
  longest_ = std::max(longest_, text.size());
  digits_ = digits_ && text::AllDigits(text);
  any_leading_zero_ |= text.size() > 1 && text[0] == '0';
  truth_ = truth_ && text::IsOneOf(text, {"true", "false"});
  time_ = time_ && text.find(':') != std::string_view::npos &&
          text::ReadTimeOfDay(text).ok();
  number_ = number_ && (is_number || LooksLikeNumber(text));
  if (number_ || text::SplitNumber(text, '.') || text::SplitNumber(text, ',')) {
    ++numbers_;
  } else if (non_numbers_++ == 0) {
    first_non_number_ = text::Excerpt(text);
  }
  if (moment_) {
    ClassifyMoment(text);
  }
}

void ColumnGuess::ClassifyMoment(std::string_view text) {
  // The order is settled later; any will do to see that this is a date.
  const auto read = text::ReadMoment(
      text, {.seen_order = text::DateOrder::kDayFirst, .base_year = 2000});
  if (!read.ok() || !*read) {
    moment_ = read.ok();
    return;
  }
  const text::Moment& moment = **read;
  const int64_t year = moment.civil().year();
  // Plain digits are more often a number, and 1.2.10 a version.
  const bool plausible =
      text.size() >= 8 && text::AllDigits(text.substr(0, 8))
          ? (year >= 1900 && year < 2100) || year == 9999
          : text.size() >= 8 || text.find('.') == std::string_view::npos;
  moment_ = plausible && moment.nanoseconds % 100 == 0;
  any_real_moment_ = true;
  any_time_of_day_ |= moment.has_time;
}

FieldType ColumnGuess::type() const {
  using Kind = FieldType::Kind;
  if (!any_) {
    return {};
  }
  if (truth_ || time_) {
    return {truth_ ? Kind::kBool : Kind::kTime};
  }
  if (moment_ && any_real_moment_) {
    return {any_time_of_day_ ? Kind::kTimestamp : Kind::kDate};
  }
  // Of different lengths, 042 and 0042 would become one.
  if (digits_ && any_leading_zero_ && shortest_ == longest_ &&
      longest_ <= kMaxDecimalDigits) {
    return {Kind::kNumc, static_cast<uint32_t>(longest_)};
  }
  return number_ ? NumberType() : FieldType{};
}

FieldType ColumnGuess::NumberType() const {
  using Kind = FieldType::Kind;
  if (places_ == 0 && whole_digits_ <= 18) {
    return {Kind::kInt};
  }
  // Long runs of digits of one length are identifiers, such as card numbers.
  if (digits_ && shortest_ == longest_) {
    return {};
  }
  // Two places, for the cent that 12.5 does not show.
  return DecimalType(places_ == 0 ? 0 : 2)
      .value_or(floats_are_exact_ && !digits_ ? FieldType{Kind::kFloat}
                                              : FieldType{});
}

std::optional<FieldType> ColumnGuess::DecimalType(size_t wanted_places) const {
  const size_t needed = whole_digits_ + places_;
  if (!all_numbers() || needed > kMaxDecimalDigits) {
    return std::nullopt;
  }
  const size_t limit =
      needed <= kPortableDigits ? kPortableDigits : kMaxDecimalDigits;
  const size_t places =
      std::min(std::max(places_, wanted_places), limit - whole_digits_);
  const size_t digits =
      std::clamp(whole_digits_ + 3 + places, kPortableDigits, limit);
  return FieldType{FieldType::Kind::kDecimal, static_cast<uint32_t>(digits),
                   static_cast<uint8_t>(places)};
}

absl::Status ColumnGuess::Measure(std::string_view text,
                                  const text::Spelling& spelling) {
  text = text::Trim(text);
  if (text.empty() || !any_) {
    return absl::OkStatus();
  }
  if (moment_ && any_real_moment_) {
    DQ_TRY(text::ReadMoment(text, spelling.dates()).status());
  }
  if (number_) {
    DQ_ASSIGN(const text::SpelledNumber number,
              text::ReadNumber(text, spelling.decimal_separator()));
    const auto at_least = [](size_t& size, ptrdiff_t seen) {
      size = std::max<ptrdiff_t>(static_cast<ptrdiff_t>(size), seen);
    };
    at_least(whole_digits_, std::ranges::count_if(number.whole, text::IsDigit) +
                                number.exponent);
    at_least(places_, std::ssize(number.fraction) - number.exponent);
    floats_are_exact_ = floats_are_exact_ && FitsFloat(number);
  }
  return absl::OkStatus();
}

}  // namespace deltaq::definitions
