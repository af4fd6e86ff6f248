#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "deltaq/cell.h"

namespace deltaq {

// Exact numbers that share a scale: units of -1250 with scale 2 are -12.50.
struct Decimals {
  std::span<const int64_t> units;
  uint8_t scale = 0;
};

// Dates, as days since 1 January 1970.
struct Days {
  std::span<const int32_t> since_1970;
};

// One field's values for many records: see RecordBatch::AddColumns. It does not
// own them. A field takes the same types as it does in a Cell.
struct ColumnCells {
  std::variant<std::span<const std::string_view>, std::span<const std::string>,
               std::span<const int64_t>, Decimals, std::span<const Decimal>,
               std::span<const double>, std::span<const bool>, Days,
               std::span<const absl::CivilDay>, std::span<const absl::Duration>,
               std::span<const absl::Time>>
      values;
  // One for each value, or none. Where it is not 0, the value is null.
  std::span<const uint8_t> nulls = {};
};

}  // namespace deltaq
