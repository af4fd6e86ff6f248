#pragma once

#include <cstdint>
#include <string>

#include "absl/time/time.h"
#include "client/pipeline/table.h"
#include "client/pipeline/turn.h"

namespace deltaq::pipeline {

// Tells the user and the server how the copy of one table is going.
class CopyMeter {
 public:
  // The table is the `number`th of `count` that are being copied.
  CopyMeter(Turn& turn, const Table& table, uint64_t estimated_rows,
            size_t number, size_t count);

  void CountRow();
  // Call it when all rows are read.
  void Finish();

 private:
  void Report(bool also_to_user);

  Turn& turn_;
  const Table& table_;
  // Such as "sales.orders (table 3 of 25)".
  const std::string label_;
  const std::string reason_;
  const uint64_t estimated_rows_;
  uint64_t rows_ = 0;
  absl::Time next_notice_;
};

}  // namespace deltaq::pipeline
