#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/process.h"

namespace deltaq {

// Holds one DataSource's records in one LUW to the rules of its types and its
// process, batch by batch. Errors are RecordErrors.
class LuwCheck {
 public:
  struct Options {
    std::string source;
    const Process* process = nullptr;
    // A snapshot or setup: after images (blank or N), whatever the process.
    bool whole_content = false;
    size_t max_record_bytes = 0;
    // For before images whose after image comes in a later batch.
    size_t max_held_bytes = 0;
  };

  explicit LuwCheck(Options options);

  // Checks the next batch, and returns whether it had to change it. Blank modes
  // become the image of a process that has only one. A before image whose after
  // image is not in this batch is taken out, and put at the front of the batch
  // that has it, so that no batch splits a pair. All batches share one schema.
  absl::StatusOr<bool> Add(RecordBatch& batch);

  // Refuses a before image that is still unpaired.
  absl::Status Finish() const;

  // How many records Add has seen.
  uint64_t records() const;
};

}  // namespace deltaq
