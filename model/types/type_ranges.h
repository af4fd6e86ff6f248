#pragma once

// Which values each field type holds. Parsing, the check of pushed records and
// arithmetic all ask here.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "deltaq/value.h"

namespace deltaq {

using Kind = FieldType::Kind;
__extension__ using Uint128 = unsigned __int128;

// Every number of this many digits fits an int64_t.
inline constexpr uint32_t kInt64Digits = 18;
inline constexpr uint32_t kMaxDecimalDigits = 38;

inline constexpr int64_t kSecondsPerDay = 86400;
inline constexpr int64_t kTicksPerSecond = 10'000'000;
inline constexpr int64_t kTicksPerDay = kSecondsPerDay * kTicksPerSecond;

inline constexpr auto kPowersOfTen = [] {
  std::array<Int128, kMaxDecimalDigits + 1> powers{1};
  for (size_t i = 1; i < powers.size(); ++i) {
    powers[i] = powers[i - 1] * 10;
  }
  return powers;
}();

inline bool IsString(const FieldType& type) {
  return type.kind == Kind::kText || type.kind == Kind::kNumc ||
         type.kind == Kind::kBytes;
}

struct Bounds {
  bool Hold(Int128 value) const { return low <= value && value <= high; }

  Int128 low = 0;
  Int128 high = 0;
};

// Returns the step between a type's values in ticks of 100 ns.
// REQUIRES: the type is a time or a timestamp.
inline int64_t TicksPerStep(const FieldType& type) {
  const int places = type.precision.value_or(type.kind == Kind::kTime ? 0 : 7);
  return static_cast<int64_t>(kPowersOfTen[7 - places]);
}

// Returns the number that stands for infinity in an extended date or timestamp.
// Its negative stands for -infinity.
inline Int128 InfinityOf(const FieldType& type) {
  return type.kind == Kind::kDate ? INT32_MAX : INT64_MAX;
}

// Whether the type holds the value only because it is extended.
bool IsExtendedValue(FieldType type, const Value& value);

// Returns the lowest and the highest value. A key figure's bounds are
// symmetric. REQUIRES: the type's Value is an Int128.
Bounds BoundsOf(const FieldType& type, bool key_figure);

bool AllDigits(std::string_view text);

// Whether the text is ASCII without NUL, and so is valid and has one character
// for each byte.
bool IsPlainAscii(std::string_view text);

// Returns why the type cannot hold the value, or an empty string if it can.
std::string WhyNotHeld(const FieldType& type, bool key_figure,
                       const Value& value);

// Returns a user's input for a message: in quotes, short, and on one line.
std::string Quoted(std::string_view text);

}  // namespace deltaq
