#include "model/arrow/value_import.h"

#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "deltaq/cell.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/types/type_ranges.h"

namespace deltaq::arrow {
namespace {

constexpr int kPlacesOfTicks = 7;
constexpr int64_t kMillisecondsPerDay = 1000 * kSecondsPerDay;

absl::Status Misfit(std::string_view problem) {
  return Error(Reason::kInvalidRecord, problem);
}

absl::Status WrongKind(const Type& from, const FieldType& type) {
  constexpr auto kValues = std::to_array<std::string_view>(
      {"nulls", "bools", "integers", "floats", "decimals", "dates", "times",
       "timestamps", "text", "binary data"});
  return Misfit(fmt::format(
      "the column holds {}, which a field of type {} does not take; convert it",
      kValues.at(static_cast<size_t>(from.kind)), type.ToString()));
}

absl::StatusOr<Value> IfHeld(const FieldType& type, const Value& value) {
  const std::string why = WhyNotHeld(type, /*key_figure=*/false, value);
  return why.empty() ? absl::StatusOr<Value>(value) : Misfit(why);
}

bool HasAtMostDigits(Int128 number, int digits) {
  return digits >= 0 && -kPowersOfTen[digits] < number &&
         number < kPowersOfTen[digits];
}

// Returns number × 10^shift, if that is whole and has at most 38 digits.
std::optional<Int128> Shifted(Int128 number, int shift) {
  constexpr int kDigits = kMaxDecimalDigits;
  if (number == 0) {
    return 0;
  }
  if (shift >= 0) {
    return HasAtMostDigits(number, kDigits - shift)
               ? std::optional(number * kPowersOfTen[shift])
               : std::nullopt;
  }
  return -shift <= kDigits && number % kPowersOfTen[-shift] == 0
             ? std::optional(number / kPowersOfTen[-shift])
             : std::nullopt;
}

bool TakesExactNumbers(const FieldType& type) {
  return type.kind == Kind::kInt || type.kind == Kind::kDecimal ||
         type.kind == Kind::kNumc;
}

// The number is units × 10^-places. REQUIRES: TakesExactNumbers(type).
absl::StatusOr<Value> FromExact(Int128 units, int places, const FieldType& type,
                                std::string& buffer) {
  if (!HasAtMostDigits(units, kMaxDecimalDigits)) {
    return Misfit("the number has more than 38 digits");
  }
  const std::optional<Int128> number = Shifted(units, type.scale - places);
  if (!number) {
    const bool is_plain = places >= 0 && places <= int{kMaxDecimalDigits};
    return Misfit(fmt::format(
        "{} has too many {} for {}",
        is_plain ? Decimal{units, static_cast<uint8_t>(places)}.ToString()
                 : fmt::format("{}e{}", units, -places),
        places > type.scale ? "decimal places" : "digits", type.ToString()));
  }
  if (type.kind != Kind::kNumc) {
    return IfHeld(type, *number);
  }
  buffer = fmt::format("{:0{}}", *number, type.length);
  return IfHeld(type, std::string_view(buffer));
}

// A float stands for its shortest spelling, so 19.99 is 19.99. With more digits
// than its type keeps, it may be the remains of another number.
template <typename Real>
absl::StatusOr<Value> FromReal(Real real, const FieldType& type,
                               std::string& buffer) {
  if (type.kind == Kind::kFloat) {
    return IfHeld(type, double{real});
  }
  if (!std::isfinite(real)) {
    return Misfit(
        fmt::format("{} is not a number that {} holds", real, type.ToString()));
  }
  std::array<char, 32> text{};
  char* const end = std::to_chars(text.begin(), text.end(), std::abs(real),
                                  std::chars_format::scientific)
                        .ptr;
  Int128 units = 0;
  int digits = 0;
  const char* next = text.begin();
  for (; *next != 'e'; ++next) {
    if (*next != '.') {
      units = 10 * units + (*next - '0');
      ++digits;
    }
  }
  int exponent = 0;
  std::from_chars(next + (next[1] == '+' ? 2 : 1), end, exponent);
  constexpr int kExactDigits = std::numeric_limits<Real>::digits10;
  if (digits > kExactDigits || exponent >= kExactDigits) {
    return Misfit(fmt::format(
        "the float {} has over {} digits, so it may not be exact; round it, or "
        "give the column a decimal type",
        real, kExactDigits));
  }
  return FromExact(real < 0 ? -units : units, digits - 1 - exponent, type,
                   buffer);
}

absl::StatusOr<Value> FromWholeDays(Int128 count, Int128 per_day,
                                    const FieldType& type) {
  return count % per_day == 0
             ? IfHeld(type, count / per_day)
             : Misfit(
                   "the value has a time of day, which a date does not hold");
}

// `count` is in units of 10^-places seconds.
absl::StatusOr<Value> FromClock(Int128 count, int places,
                                const FieldType& type) {
  const bool counts_seconds = type.kind == Kind::kTime && !type.precision;
  const std::optional<Int128> number =
      Shifted(count, (counts_seconds ? 0 : kPlacesOfTicks) - places);
  return number ? IfHeld(type, *number)
                : Misfit(fmt::format(
                      "the seconds have too many decimal places for {}",
                      type.ToString()));
}

absl::StatusOr<Value> FromTimestamp(Int128 count, const Type& from,
                                    const FieldType& type) {
  // pandas has no type for dates.
  if (type.kind == Kind::kDate && !from.has_zone) {
    return FromWholeDays(count, kSecondsPerDay * kPowersOfTen[from.places],
                         type);
  }
  if (type.kind != Kind::kTimestamp) {
    return WrongKind(from, type);
  }
  if (from.has_zone == type.local) {
    return Misfit(fmt::format(
        "the column's timestamps have {} time zone, and {} needs {}; "
        "convert the column",
        from.has_zone ? "a" : "no", type.ToString(),
        from.has_zone ? "none" : "one"));
  }
  return FromClock(count, from.places, type);
}

absl::StatusOr<Value> FromInteger(Int128 number, const Type& from,
                                  const FieldType& type, std::string& buffer) {
  if (TakesExactNumbers(type)) {
    return FromExact(number, from.places, type, buffer);
  }
  if (type.kind != Kind::kFloat || from.kind != Type::Kind::kInteger) {
    return WrongKind(from, type);
  }
  const auto real = static_cast<double>(number);
  return static_cast<Int128>(real) == number
             ? absl::StatusOr<Value>(real)
             : Misfit(fmt::format("a float cannot hold {} exactly", number));
}

}  // namespace

absl::StatusOr<Value> ImportValue(Place value, const FieldType& type,
                                  std::string& buffer) {
  const auto [array, row] = value;
  const Type& from = array->type();
  const auto is = [&](Type::Kind kind, Kind wanted) {
    return from.kind == kind && type.kind == wanted;
  };
  if (from.kind == Type::Kind::kText) {
    return ParseValue(type, array->bytes(row), buffer);
  }
  if (from.kind == Type::Kind::kInteger || from.kind == Type::Kind::kDecimal) {
    return FromInteger(array->integer(row), from, type, buffer);
  }
  if (from.kind == Type::Kind::kFloat &&
      (type.kind == Kind::kFloat || TakesExactNumbers(type))) {
    return from.width == sizeof(float)
               ? FromReal(Load<float>(array->slot(row)), type, buffer)
               : FromReal(Load<double>(array->slot(row)), type, buffer);
  }
  if (from.kind == Type::Kind::kTimestamp) {
    return FromTimestamp(array->integer(row), from, type);
  }
  if (is(Type::Kind::kDate, Kind::kDate)) {
    return FromWholeDays(array->integer(row),
                         from.width == 4 ? 1 : kMillisecondsPerDay, type);
  }
  if (is(Type::Kind::kTime, Kind::kTime)) {
    return FromClock(array->integer(row), from.places, type);
  }
  if (is(Type::Kind::kBool, Kind::kBool)) {
    return array->integer(row);
  }
  if (is(Type::Kind::kBinary, Kind::kBytes)) {
    return array->bytes(row);
  }
  return WrongKind(from, type);
}

}  // namespace deltaq::arrow
