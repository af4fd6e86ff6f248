#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace deltaq::server {

// How many records a step takes on. A short record can bring up a large row, as
// a deletion does, so only a try shows how many fit in memory.
class StepSize {
 public:
  size_t RecordsOf(size_t left) const { return std::min(left, records_); }

  // The limit for the rows of such a step. One record is never too much.
  static size_t MaxBytes(size_t records, size_t usual) {
    return records == 1 ? SIZE_MAX : usual;
  }

  void NoteTooMuch(size_t records) {
    records_ = std::max<size_t>(records / 4, 1);
  }
  void NoteSuccess() {
    constexpr size_t kStepsBetweenGrowths = 4;
    if (++successes_ % kStepsBetweenGrowths == 0 && records_ < SIZE_MAX / 2) {
      records_ *= 2;
    }
  }

 private:
  size_t records_ = SIZE_MAX;
  size_t successes_ = 0;
};

}  // namespace deltaq::server
