#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace deltaq::text {

// A number as people write it, taken apart. It points into the text.
struct SpelledNumber {
  bool negative = false;
  // With any thousands separators.
  std::string_view whole;
  std::string_view fraction;
  int exponent = 0;
  // It reads like 1.23457E+11, as a spreadsheet shows a number that it has cut.
  bool shortened = false;
};

// Takes a leading or trailing minus or brackets, thousands separators and an
// exponent. Nullopt if the text is no number with that decimal separator.
std::optional<SpelledNumber> SplitNumber(std::string_view text,
                                         char decimal_separator);

// Splits a number at `decimal_separator` or, if that is absent, at whichever
// separator fits. Refuses a number such as 1.234, which both fit.
absl::StatusOr<SpelledNumber> ReadNumber(std::string_view text,
                                         std::optional<char> decimal_separator);

// Appends the exact number as [-]digits[.digits], without needless zeros.
void AppendPlain(const SpelledNumber& number, std::string& out);

}  // namespace deltaq::text
