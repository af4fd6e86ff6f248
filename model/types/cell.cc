#include "deltaq/cell.h"

#include <cstdlib>

#include "fmt/format.h"
#include "model/types/from_cell.h"
#include "model/types/type_ranges.h"

namespace deltaq {
namespace {

constexpr absl::Duration kTick = absl::Nanoseconds(100);
constexpr absl::CivilDay kEpochDay(1970, 1, 1);

std::optional<Value> Rescale(const Decimal& decimal, int scale) {
  const size_t shift = std::abs(scale - decimal.scale);
  if (shift == 0) {
    return decimal.units;
  }
  if (shift > kMaxDecimalDigits) {
    return std::nullopt;
  }
  const Int128 factor = kPowersOfTen[shift];
  if (scale < decimal.scale) {
    return decimal.units % factor == 0
               ? std::optional<Value>(decimal.units / factor)
               : std::nullopt;
  }
  const Int128 limit = kPowersOfTen[kMaxDecimalDigits - shift];
  return Bounds{-limit, limit}.Hold(decimal.units)
             ? std::optional<Value>(decimal.units * factor)
             : std::nullopt;
}

std::optional<Value> WholeUnits(absl::Duration duration, absl::Duration unit) {
  absl::Duration rest;
  const Int128 units = absl::IDivDuration(duration, unit, &rest);
  return rest == absl::ZeroDuration() ? std::optional<Value>(units)
                                      : std::nullopt;
}

// Visits a cell.
struct CellReader {
  std::optional<Value> If(Kind kind, const std::optional<Value>& value) const {
    return type.kind == kind ? value : std::nullopt;
  }

  // A type that is not extended refuses this as being out of its bounds.
  Value Infinity(bool positive) const {
    return positive ? InfinityOf(type) : -InfinityOf(type);
  }

  std::optional<Value> operator()(Null null) const { return null; }
  std::optional<Value> operator()(std::string_view text) const { return text; }
  std::optional<Value> operator()(double real) const { return real; }
  std::optional<Value> operator()(bool flag) const {
    return If(Kind::kBool, Int128{flag ? 1 : 0});
  }
  std::optional<Value> operator()(int64_t integer) const {
    if (type.kind == Kind::kNumc && integer >= 0) {
      const fmt::format_int digits(integer);
      buffer.assign(digits.data(), digits.size());
      return std::string_view(buffer);
    }
    return (*this)(Decimal{integer, 0});
  }
  std::optional<Value> operator()(const Decimal& decimal) const {
    return type.kind == Kind::kDecimal || type.kind == Kind::kInt
               ? Rescale(decimal, type.scale)
               : std::nullopt;
  }
  std::optional<Value> operator()(absl::CivilDay day) const {
    if (day == absl::CivilDay::max() || day == absl::CivilDay::min()) {
      return If(Kind::kDate, Infinity(day == absl::CivilDay::max()));
    }
    return If(Kind::kDate, Int128{day - kEpochDay});
  }
  std::optional<Value> operator()(absl::Duration time) const {
    return If(Kind::kTime,
              WholeUnits(time, type.precision ? kTick : absl::Seconds(1)));
  }
  std::optional<Value> operator()(absl::Time time) const {
    if (time == absl::InfiniteFuture() || time == absl::InfinitePast()) {
      return If(Kind::kTimestamp, Infinity(time == absl::InfiniteFuture()));
    }
    return If(Kind::kTimestamp, WholeUnits(time - absl::UnixEpoch(), kTick));
  }

  const FieldType& type;
  std::string& buffer;
};

}  // namespace

std::string Decimal::ToString() const {
  return FormatValue({Kind::kDecimal, kMaxDecimalDigits, scale}, units);
}

std::optional<Value> FromCell(const FieldType& type, const Cell& cell,
                              std::string& buffer) {
  return std::visit(CellReader{type, buffer}, cell);
}

Cell ToCell(const FieldType& type, const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return *text;
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return *real;
  }
  if (IsNull(value)) {
    return Null{};
  }
  const auto number = static_cast<int64_t>(std::get<Int128>(value));
  if (type.extended && std::abs(number) == InfinityOf(type)) {
    if (type.kind == Kind::kDate) {
      return number > 0 ? absl::CivilDay::max() : absl::CivilDay::min();
    }
    return number > 0 ? absl::InfiniteFuture() : absl::InfinitePast();
  }
  switch (type.kind) {
    case Kind::kDecimal:
      return Decimal{std::get<Int128>(value), type.scale};
    case Kind::kBool:
      return number != 0;
    case Kind::kDate:
      return kEpochDay + number;
    case Kind::kTime:
      return type.precision ? kTick * number : absl::Seconds(number);
    case Kind::kTimestamp:
      return absl::UnixEpoch() + kTick * number;
    default:
      return number;
  }
}

absl::Time FloorToTimestamp(absl::Time time) {
  return absl::UnixEpoch() + absl::Floor(time - absl::UnixEpoch(), kTick);
}

}  // namespace deltaq
