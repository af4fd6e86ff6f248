#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "deltaq/value.h"
#include "model/text/spelling.h"

namespace deltaq::definitions {

// SQLite stores a longer decimal as text.
inline constexpr size_t kPortableDigits = 15;

// Finds a type that holds all of a column's values and loses nothing of them.
// Give every value to Classify, and then every value to Measure.
class ColumnGuess {
 public:
  // `is_number` says that the syntax marks the value as one, as JSON does.
  void Classify(std::string_view text, bool is_number = false);

  // Between the two passes, the type is right except for a number's size.
  // Numbers that no numeric type holds exactly get the type text.
  FieldType type() const;

  bool has_values() const { return any_; }
  bool all_numbers() const { return any_ && number_; }
  // Whether at least half of the values are numbers, in any spelling.
  bool mostly_numbers() const { return any_ && numbers_ >= non_numbers_; }
  // An excerpt of the first value that is no number. Empty if there is none.
  const std::string& first_non_number() const { return first_non_number_; }
  // Returns a decimal type that holds every value, with room for larger ones
  // and for `wanted_places` if that keeps it within kPortableDigits. Nullopt if
  // the values are not all numbers, or need over 38 digits.
  std::optional<FieldType> DecimalType(size_t wanted_places) const;

  // Fails on a number or a date that `spelling` leaves open.
  absl::Status Measure(std::string_view text, const text::Spelling& spelling);

 private:
  void ClassifyMoment(std::string_view text);
  FieldType NumberType() const;

  bool any_ = false;
  // What every value so far could be.
  bool truth_ = true;
  bool time_ = true;
  bool moment_ = true;
  bool number_ = true;
  bool digits_ = true;

  bool any_real_moment_ = false;
  bool any_time_of_day_ = false;
  bool any_leading_zero_ = false;
  size_t shortest_ = std::string_view::npos;
  size_t longest_ = 0;
  size_t whole_digits_ = 0;
  size_t places_ = 0;
  size_t numbers_ = 0;
  size_t non_numbers_ = 0;
  std::string first_non_number_;
  bool floats_are_exact_ = true;
};

}  // namespace deltaq::definitions
