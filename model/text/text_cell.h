#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace deltaq::text {

// The most cells that one row may have.
inline constexpr size_t kMaxColumns = 16'384;

// One value of a CSV, JSON or sheet row, before a field's type gives it
// meaning. It does not own its text.
struct TextCell {
  enum class Kind : uint8_t {
    // A JSON object lacks this member.
    kAbsent,
    kNull,
    // A CSV cell without quotes, or JSON's true or false.
    kBare,
    kQuoted,
    // A number of JSON or of a workbook, which always has a decimal point.
    kNumber,
    // A JSON object or array, as JSON text.
    kNested,
    // A workbook's cell without a usable value, such as #N/A.
    kUnreadable,
    // The text of a workbook's cell that is merged down into this row.
    kRepeated,
  };

  std::string_view text;
  Kind kind = Kind::kAbsent;
};

}  // namespace deltaq::text
