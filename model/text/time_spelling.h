#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace deltaq::text {

enum class DateOrder : uint8_t { kDayFirst, kMonthFirst, kYearFirst };

// What is known about how to read an ambiguous date such as 03/04/26.
struct DateHints {
  // The order that the user has stated. It applies to 03.04.2026 too.
  std::optional<DateOrder> stated_order;
  // The order that the file's other dates show.
  std::optional<DateOrder> seen_order;
  std::optional<int> base_year;
};

// A date with an optional time of day, as it was written.
struct Moment {
  // Returns the instant, taking `zone` if no offset was written. In the hour
  // that repeats in autumn, it returns the earlier of the two.
  absl::Time In(absl::TimeZone zone) const;
  absl::CivilSecond civil() const;

  // Since 1970.
  int32_t days = 0;
  // Up to 24 hours.
  int32_t seconds = 0;
  int32_t nanoseconds = 0;
  std::optional<int32_t> offset_seconds;
  bool has_time = false;
  // The order that this date proves, as 31/01/2026 does.
  std::optional<DateOrder> proves;
};

// Reads a date, perhaps with a time and an offset, or SAP's 8, 14 or 21 digits.
// Nullopt for SAP's initial values, which are all zeros. `text` is trimmed.
absl::StatusOr<std::optional<Moment>> ReadMoment(std::string_view text,
                                                 const DateHints& hints);

// Reads 12:30, 12:30:00, 123000 or 0:30 PM as seconds since midnight. 24:00:00
// is valid.
absl::StatusOr<int32_t> ReadTimeOfDay(std::string_view text);

// Like ReadTimeOfDay, but also reads a fraction of a second.
absl::StatusOr<absl::Duration> ReadExactTimeOfDay(std::string_view text);

}  // namespace deltaq::text
