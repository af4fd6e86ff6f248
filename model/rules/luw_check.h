#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "deltaq/batch.h"
#include "deltaq/process.h"

namespace deltaq {

// Checks one DataSource's records in one LUW against the rules of its types and
// its process, batch by batch. Errors are RecordErrors.
class LuwCheck {
 public:
  struct Options {
    std::string source;
    const Process* process = nullptr;
    // The LUW is a snapshot or a setup, and so takes only after images (blank
    // or N), whatever the process.
    bool whole_content = false;
    // Without state, there is nothing to take unchanged values from.
    bool keeps_state = false;
    // The limit for one record. Zero, here and below, means no limit.
    size_t max_record_bytes = 0;
    // The limit for all before images whose after image is in a later batch.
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
  uint64_t records() const { return records_; }
  // The memory of the before images that wait for their after images.
  size_t held_bytes() const { return held_bytes_; }

 private:
  // A before image that waits for a later batch.
  struct Held {
    uint64_t record = 0;
    std::string package;
  };

  // `index` counts from 0 in the present batch.
  absl::Status Refuse(size_t index, std::string_view field,
                      std::string_view problem) const;
  absl::StatusOr<bool> CheckModes(RecordBatch& batch) const;
  absl::Status CheckSizes(const RecordBatch& batch) const;
  absl::Status CheckValues(const RecordBatch& batch) const;
  absl::Status CheckUnchangedValues(const RecordBatch& batch) const;
  absl::Status CheckUnchangedValue(const RecordBatch& batch, size_t index,
                                   size_t field) const;
  absl::StatusOr<bool> JoinPairs(RecordBatch& batch);
  absl::Status Hold(const RecordBatch& batch, size_t index);

  Options options_;
  uint64_t records_ = 0;
  // Whether the last record of the earlier batches was a deletion.
  bool ends_with_deletion_ = false;
  // By key.
  absl::flat_hash_map<std::string, Held> held_;
  size_t held_bytes_ = 0;
};

}  // namespace deltaq
