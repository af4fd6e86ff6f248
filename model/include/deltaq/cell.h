#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "absl/time/civil_time.h"
#include "absl/time/time.h"
#include "deltaq/value.h"

namespace deltaq {

// An exact number: Decimal{-1250, 2} is -12.50.
struct Decimal {
  bool operator==(const Decimal&) const = default;
  std::string ToString() const;

  Int128 units = 0;
  uint8_t scale = 0;
};

// A value in the C++ type that says what it is. It does not own its bytes.
//
//   Field            Reads as                         Also takes
//   text, bytes      string_view
//   numc             string_view                      int64_t
//   int              int64_t
//   decimal          Decimal                          int64_t, as whole units
//   float            double
//   bool             bool
//   date             absl::CivilDay
//   time             absl::Duration, since midnight
//   timestamp        absl::Time
//
// A datetime(p) reads as the absl::Time at which a clock in UTC shows it. The
// infinities of extended types read as CivilDay::max() and min(), and as
// InfiniteFuture() and InfinitePast().
using Cell = std::variant<Null, std::string_view, int64_t, Decimal, double,
                          bool, absl::CivilDay, absl::Duration, absl::Time>;

Cell ToCell(const FieldType& type, const Value& value);

// The time without what is finer than a timestamp's 100 ns. absl::Now() needs
// this, since nothing is rounded unasked.
absl::Time FloorToTimestamp(absl::Time time);

}  // namespace deltaq
