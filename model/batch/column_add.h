#pragma once

// The code that adds one value to a column. It is inline because a producer
// runs it for every field of every record.

#include "deltaq/column.h"
#include "model/types/digits.h"
#include "model/types/type_ranges.h"

namespace deltaq {

[[gnu::always_inline]] inline void Column::AddWord(int64_t word) {
  *words_.Extend(1) = word;
  if (has_nulls()) [[unlikely]] {
    marks_.push_back(Mark::kPresent);
  }
}

[[gnu::always_inline]] inline void Column::AddNumber(Int128 value) {
  const auto low = static_cast<int64_t>(value);
  if (layout_ == Layout::kNumber && low == value) [[likely]] {
    AddWord(low);
  } else if (layout_ == Layout::kWide) {
    *words_.Extend(1) = low;
    AddWord(static_cast<int64_t>(value >> 64));
  } else {
    AddAbsent(Mark::kMisfit);
  }
}

[[gnu::always_inline]] inline void Column::AddText(std::string_view value) {
  if (layout_ == Layout::kString && value.size() >= padded_length_ &&
      chars_.HasRoom(value.size())) [[likely]] {
    chars_.Append(value.data(), value.size());
    AddWord(static_cast<int64_t>(chars_.size()));
  } else {
    AddOtherText(value);
  }
}

[[gnu::always_inline]] inline void Column::Add(const Value& value) {
  if (const auto* string = std::get_if<std::string_view>(&value)) {
    AddText(*string);
  } else if (const auto* integer = std::get_if<Int128>(&value)) {
    AddNumber(*integer);
  } else if (IsNull(value)) {
    AddAbsent(Mark::kNull);
  } else if (layout_ == Layout::kFloat) {
    AddWord(std::bit_cast<int64_t>(std::get<double>(value)));
  } else {
    AddAbsent(Mark::kMisfit);
  }
}

[[gnu::always_inline]] inline bool Column::TryAdd(const FieldType& type,
                                                  const Cell& cell) {
  if (const auto* string = std::get_if<std::string_view>(&cell)) {
    AddText(*string);
    return true;
  }
  if (const auto* decimal = std::get_if<Decimal>(&cell);
      decimal != nullptr && type.kind == Kind::kDecimal &&
      decimal->scale == type.scale) {
    AddNumber(decimal->units);
    return true;
  }
  if (const auto* day = std::get_if<absl::CivilDay>(&cell);
      day != nullptr && type.kind == Kind::kDate && !type.extended) {
    AddWord(*day - absl::CivilDay(1970, 1, 1));
    return true;
  }
  const auto* integer = std::get_if<int64_t>(&cell);
  if (integer != nullptr && type.kind == Kind::kInt) {
    AddWord(*integer);
    return true;
  }
  if (integer != nullptr && type.kind == Kind::kNumc && type.length >= 1 &&
      type.length <= kInt64Digits && *integer >= 0 &&
      *integer < kPowersOfTen[type.length]) {
    WriteDigits(*integer, type.length, chars_.Extend(type.length));
    AddWord(static_cast<int64_t>(chars_.size()));
    return true;
  }
  return false;
}

[[gnu::always_inline]] inline void Column::AddCell(const FieldType& type,
                                                   const Cell& cell) {
  if (!TryAdd(type, cell)) {
    AddConverted(type, cell);
  }
}

}  // namespace deltaq
