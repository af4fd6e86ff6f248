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

// A value of a delta field: nanoseconds or days since 1970, or billionths.
using Mark = Int128;

// What an operator typed, as the server keeps it: "2026-03-01T12:28:00Z",
// "2026-03-01" or "702". Refuses a time after `now`.
absl::StatusOr<std::string> ParsePointer(const GenericDelta& delta,
                                         std::string_view text, absl::Time now);

// One run of a generic delta: which rows it selects, and where that leaves the
// pointer. It does no I/O.
class Window {
 public:
  struct Clock {
    absl::Time now;
    // Rows may still come for this time and later. For a database it is `now`;
    // for a file, the time at which that was written.
    absl::Time open_from;
  };

  // `pointer` is absent for the first run.
  static absl::StatusOr<Window> Open(const GenericDelta& delta,
                                     const DataSource& source,
                                     const std::optional<std::string>& pointer,
                                     Clock clock);

  // Whether the row with this value of the delta field is selected. With `utc`,
  // a timestamp without an offset is not a local one.
  absl::StatusOr<bool> Admit(std::optional<std::string_view> value, bool utc);

  // Fails as Admit would, and counts nothing.
  absl::Status CheckValue(std::string_view value) const;

  const GenericDelta& delta() const { return delta_; }
  bool first_run() const { return first_run_; }

  // The bounds, spelled like pointers. Absent: there is none.
  std::optional<std::string> after() const;
  std::optional<std::string> through() const;
  // No selected timestamp or day begins before this. Needs a lower bound.
  absl::Time earliest() const;

  // Of the rows given to Admit.
  uint64_t without_value() const { return without_value_; }
  uint64_t held_back() const { return held_back_; }

  // Keeps the next pointer from passing the largest value selected.
  void StopAtLargest() { stop_at_largest_ = true; }
  // Once every row has been given to Admit. A number of which there has been
  // none yet is "none".
  std::string NextPointer() const;

 private:
  explicit Window(GenericDelta delta) : delta_(std::move(delta)) {}

  void SetUpperBound(Clock clock, Mark lower);

  GenericDelta delta_;
  bool first_run_ = true;
  bool may_read_twice_ = false;
  bool stop_at_largest_ = false;
  std::optional<Mark> pointer_;
  std::optional<Mark> after_;
  std::optional<Mark> through_;
  std::optional<Mark> next_pointer_;
  std::optional<Mark> largest_;
  uint64_t without_value_ = 0;
  uint64_t held_back_ = 0;
};

}  // namespace deltaq::extract
