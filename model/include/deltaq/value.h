#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/statusor.h"

namespace deltaq {

__extension__ using Int128 = __int128;

struct FieldType {
  enum class Kind : uint8_t {
    kText,
    kNumc,
    kInt,
    kDecimal,
    kFloat,
    kBool,
    kDate,
    kTime,
    kTimestamp,
    kBytes,
  };

  // Reads "text(4)", "decimal(15,2)" and so on.
  static absl::StatusOr<FieldType> Parse(std::string_view text);
  std::string ToString() const;
  bool operator==(const FieldType&) const = default;

  Kind kind = Kind::kText;
  // Characters of text (0: any number), or digits of a numc or a decimal.
  uint32_t length = 0;
  // A decimal's places.
  uint8_t scale = 0;
  // The decimal places of the seconds, from 0 to 7. If it is absent, a time has
  // whole seconds and a timestamp has seven places.
  std::optional<uint8_t> precision = std::nullopt;
  // The timestamp has no zone: it is what a clock showed, and not an instant.
  // Such a type is written "datetime(p)", and always has a precision.
  bool local = false;
  // A date or a timestamp also holds infinity, -infinity, and years before 1
  // and after 9999. A float also holds the two infinities and NaN. Such a type
  // is written "date extended".
  bool extended = false;
};

using Null = std::monostate;

// One cell. It does not own its bytes, and its field's type gives it meaning:
//
//   Int128       int; decimal, in units of its last place; bool, 0 or 1; date,
//                days since 1970; time, seconds; time(p), 100 ns; timestamp,
//                100 ns since 1970. In an extended type, infinity and -infinity
//                are the greatest and the least number.
//   double       float, finite unless the type is extended
//   string_view  text, numc (padded) and bytes
using Value = std::variant<Null, Int128, double, std::string_view>;

inline bool IsNull(const Value& value) { return value.index() == 0; }

// Unlike ==, this takes NaN to be the same as NaN.
inline bool SameValue(const Value& a, const Value& b) {
  const double* x = std::get_if<double>(&a);
  const double* y = std::get_if<double>(&b);
  return a == b ||
         (x != nullptr && y != nullptr && std::isnan(*x) && std::isnan(*y));
}

// Reads the canonical spelling, and refuses what does not fit the type. Empty
// text is null, except as text or bytes. The result may point into `text` or
// into `buffer`.
absl::StatusOr<Value> ParseValue(const FieldType& type, std::string_view text,
                                 std::string& buffer);

// Appends the canonical spelling, or nothing for null: ISO 8601, decimals with
// all their places, bytes as hex.
void FormatValue(const FieldType& type, const Value& value, std::string& out);
std::string FormatValue(const FieldType& type, const Value& value);

}  // namespace deltaq
