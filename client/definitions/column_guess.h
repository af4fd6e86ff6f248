#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "deltaq/value.h"
#include "model/text/spelling.h"

namespace deltaq::definitions {

// Finds a type that holds all of a column's values and loses nothing of them.
// Give every value to Classify, and then every value to Measure.
class ColumnGuess {
 public:
  void Classify(std::string_view text);

  // Between the two passes, the type is right but for a number's size.
  FieldType type() const;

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
};

}  // namespace deltaq::definitions
