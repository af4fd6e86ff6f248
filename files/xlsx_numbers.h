#pragma once

// A workbook stores numbers, dates and times alike as doubles. Only a cell's
// number format says which of them it holds.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/text/text_cell.h"

namespace deltaq::files {

// What one section of a number format says about the value.
struct NumberStyle {
  enum class Kind : uint8_t {
    // Also scientific notation, fractions and numbers shown in thousands.
    kGeneral,
    kFixed,
    kDate,
    kDateAndTime,
    kTime,
    // [h]:mm, whose hours go past 24.
    kDuration,
  };

  Kind kind = Kind::kGeneral;
  // These describe kFixed. A percentage has two more places than it shows.
  int least_digits = 0;
  int least_places = 0;
  int most_places = 0;
};

struct NumberFormat {
  // Reads a code such as #,##0.00;[Red]-#,##0.00 or dd.mm.yyyy.
  static NumberFormat Parse(std::string_view code);
  // Returns the format that a workbook may use by number without defining it.
  static NumberFormat BuiltIn(uint32_t id);

  NumberStyle positive;
  NumberStyle negative;
};

// How a workbook counts days.
struct DateSystem {
  bool from_1904 = false;
  // LibreOffice counts evenly back from day 61, also below zero. Excel has a
  // 29 February 1900, and no day before its first.
  bool counts_evenly = false;
};

struct StoredNumber {
  // As the workbook's XML has it.
  std::string_view text;
  bool is_formula_result = false;
};

struct SpelledCell {
  // A number has a point, and a date or a time is in ISO 8601. A cell is
  // unreadable if its format asks for a date that does not exist.
  text::TextCell::Kind kind = text::TextCell::Kind::kBare;
  std::string text;
  // The format hides digits, and they were rounded away.
  bool is_rounded = false;
};

// Returns nullopt if the stored text is no finite number.
std::optional<SpelledCell> SpellNumber(StoredNumber number,
                                       const NumberFormat& format,
                                       DateSystem dates, bool round_as_shown);

}  // namespace deltaq::files
