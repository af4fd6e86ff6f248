#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/extract/job.h"
#include "deltaq/data_source.h"

namespace deltaq::extract {

// A value of a delta field as an integer: nanoseconds since 1970 for a
// timestamp, days since 1970 for a day, and billionths for a number.
using DeltaValue = Int128;

// Converts a pointer that a user typed to the form that the server stores, such
// as "2026-03-01T12:28:00Z", "2026-03-01" or "702". Refuses a time after `now`.
absl::StatusOr<std::string> ParsePointer(const GenericDelta& delta,
                                         std::string_view text, absl::Time now);

// Decides which rows one run of a generic delta selects, and what the job's
// next pointer is. It does no I/O.
class Window {
 public:
  struct Clock {
    absl::Time now;
    // Rows with this time or a later one may still arrive. For a database this
    // is `now`. For a file it is the time at which the file was written.
    absl::Time open_from;
  };

  // `pointer` is absent for the first run.
  static absl::StatusOr<Window> Open(const GenericDelta& delta,
                                     const DataSource& source,
                                     const std::optional<std::string>& pointer,
                                     Clock clock);

  // Returns whether the row with this value of the delta field is selected, and
  // counts it. A timestamp without an offset is in the job's zone, unless
  // `utc`.
  absl::StatusOr<bool> Admit(std::optional<std::string_view> value, bool utc);

  // Fails as Admit would, and counts nothing.
  absl::Status CheckValue(std::string_view value) const;

  // Whether one value is less than another. A blank or bad one is the least.
  bool IsBefore(std::string_view one, std::string_view other) const;

  const GenericDelta& delta() const { return delta_; }
  bool first_run() const { return first_run_; }

  // The window's bounds, written like pointers. Nullopt means no bound.
  std::optional<std::string> after() const;
  std::optional<std::string> through() const;
  // No selected timestamp or day begins before this time.
  // REQUIRES: after() has a value.
  absl::Time earliest() const;

  // How many of the rows given to Admit had no value, and how many lay after
  // the window.
  uint64_t without_value() const { return without_value_; }
  uint64_t held_back() const { return held_back_; }

  // Keeps the next pointer from passing the largest value selected.
  void StopAtLargest() { stop_at_largest_ = true; }
  // Returns the job's new pointer. For a number it is "none" until a run has
  // seen a value. REQUIRES: every row has been given to Admit.
  std::string NextPointer() const;

 private:
  explicit Window(GenericDelta delta) : delta_(std::move(delta)) {}

  void SetUpperBound(Clock clock, DeltaValue lower);

  GenericDelta delta_;
  bool first_run_ = true;
  bool may_read_twice_ = false;
  bool stop_at_largest_ = false;
  std::optional<DeltaValue> pointer_;
  std::optional<DeltaValue> after_;
  std::optional<DeltaValue> through_;
  std::optional<DeltaValue> next_pointer_;
  std::optional<DeltaValue> largest_;
  uint64_t without_value_ = 0;
  uint64_t held_back_ = 0;
};

}  // namespace deltaq::extract
