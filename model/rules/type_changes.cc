#include "model/rules/type_changes.h"

#include <algorithm>

#include "base/check.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

// The largest int has this many digits.
constexpr uint32_t kIntDigits = 19;

uint32_t DigitsBeforePoint(const FieldType& type) {
  return type.kind == Kind::kInt ? kIntDigits : type.length - type.scale;
}

// The most characters that a value's spelling can have, or 0 for any number.
size_t LongestSpelling(const FieldType& type) {
  constexpr size_t kLongestFloat = 24;
  if (IsString(type)) {
    return type.kind == Kind::kBytes ? 0 : type.length;
  }
  if (type.kind == Kind::kFloat) {
    return kLongestFloat;
  }
  if (type.extended) {
    return type.kind == Kind::kDate
               ? sizeof("5877642-06-24 BC") - 1
               : sizeof("27259-04-19T21:11:54.5224193Z BC") - 1;
  }
  if (type.kind == Kind::kTime && type.precision) {
    return sizeof("23:59:59.") - 1 + *type.precision;
  }
  const Bounds bounds = BoundsOf(type, /*key_figure=*/false);
  return std::max({FormatValue(type, bounds.low).size(),
                   FormatValue(type, bounds.high).size()});
}

TypeChange ChangeToText(const FieldType& from, const FieldType& to) {
  const size_t longest = LongestSpelling(from);
  if (to.length != 0 && (longest == 0 || longest > to.length)) {
    return TypeChange::kLossy;
  }
  if (from.kind == Kind::kText) {
    return TypeChange::kWider;
  }
  // Databases agree on how to spell only these two.
  return from.kind == Kind::kNumc || from.kind == Kind::kInt
             ? TypeChange::kCast
             : TypeChange::kRespelled;
}

TypeChange ChangeToDecimal(const FieldType& from, const FieldType& to) {
  if ((from.kind != Kind::kInt && from.kind != Kind::kDecimal) ||
      to.scale < from.scale ||
      DigitsBeforePoint(to) < DigitsBeforePoint(from)) {
    return TypeChange::kLossy;
  }
  return from.kind == Kind::kDecimal && to.scale == from.scale
             ? TypeChange::kWider
             : TypeChange::kCast;
}

TypeChange ChangeToInt(const FieldType& from) {
  const bool fits = from.scale == 0 && from.length <= kInt64Digits;
  if (from.kind == Kind::kDecimal && fits) {
    return TypeChange::kCast;
  }
  return from.kind == Kind::kBool || (from.kind == Kind::kNumc && fits)
             ? TypeChange::kRespelled
             : TypeChange::kLossy;
}

// For a change to a date, a time, a timestamp or a float.
TypeChange ChangeOfRange(const FieldType& from, const FieldType& to) {
  if (from.extended && !to.extended) {
    return TypeChange::kLossy;
  }
  if (from.kind == Kind::kDate && to.kind == Kind::kTimestamp) {
    // An extended date reaches later years than any timestamp.
    return from.extended ? TypeChange::kLossy : TypeChange::kRespelled;
  }
  // Only the user knows the zone that a datetime is in.
  if (from.kind != to.kind || from.local != to.local) {
    return TypeChange::kLossy;
  }
  if (to.kind == Kind::kDate || to.kind == Kind::kFloat) {
    return TypeChange::kWider;
  }
  if (TicksPerStep(to) > TicksPerStep(from)) {
    return TypeChange::kLossy;
  }
  // A target may keep the seventh place in a column of its own, which it must
  // then fill.
  if (TicksPerStep(to) == 1 && TicksPerStep(from) != 1) {
    return TypeChange::kRespelled;
  }
  // A plain time counts seconds, and one with a precision counts ticks.
  return to.kind == Kind::kTime || TicksPerStep(to) != TicksPerStep(from)
             ? TypeChange::kCast
             : TypeChange::kWider;
}

Value ConvertOnce(const FieldType& from, const FieldType& to,
                  const Value& value, std::string& buffer) {
  if (to.kind == Kind::kText) {
    if (from.kind == Kind::kText || from.kind == Kind::kNumc) {
      return value;
    }
    buffer = FormatValue(from, value);
    return std::string_view(buffer);
  }
  if (from.kind == Kind::kNumc) {
    // The digits may lie in the buffer.
    const std::string digits(std::get<std::string_view>(value));
    if (to.kind == Kind::kNumc) {
      buffer = std::string(to.length - digits.size(), '0') + digits;
      return std::string_view(buffer);
    }
    return ParseValue(to, digits, buffer).value();
  }
  if (to.kind == Kind::kFloat) {
    return value;
  }
  const Int128 number = std::get<Int128>(value);
  if (from.kind == Kind::kDate && to.kind == Kind::kTimestamp) {
    return number * kTicksPerDay;
  }
  if (to.kind == Kind::kTime &&
      from.precision.has_value() != to.precision.has_value()) {
    return to.precision ? number * kTicksPerSecond : number / kTicksPerSecond;
  }
  return number * kPowersOfTen[to.scale - from.scale];
}

}  // namespace

TypeChange ChangeOfType(const FieldType& from, const FieldType& to) {
  if (from == to) {
    return TypeChange::kNone;
  }
  switch (to.kind) {
    case Kind::kText:
      return ChangeToText(from, to);
    case Kind::kDecimal:
      return ChangeToDecimal(from, to);
    case Kind::kInt:
      return ChangeToInt(from);
    case Kind::kNumc:
      return from.kind == Kind::kNumc && to.length > from.length
                 ? TypeChange::kRespelled
                 : TypeChange::kLossy;
    case Kind::kDate:
    case Kind::kTime:
    case Kind::kTimestamp:
    case Kind::kFloat:
      return ChangeOfRange(from, to);
    default:
      return TypeChange::kLossy;
  }
}

TypeChange FieldOrigin::change() const {
  TypeChange greatest = TypeChange::kNone;
  for (size_t i = 1; i < types.size(); ++i) {
    greatest = std::max(greatest, ChangeOfType(types[i - 1], types[i]));
  }
  return greatest;
}

Value FieldOrigin::Convert(Value value, std::string& buffer) const {
  DQ_CHECK(!types.empty(), "only a field with an origin has values to convert");
  for (size_t i = 1; i < types.size() && !IsNull(value); ++i) {
    value = ConvertOnce(types[i - 1], types[i], value, buffer);
  }
  return value;
}

}  // namespace deltaq
