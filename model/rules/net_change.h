#pragma once

#include <span>

#include "deltaq/batch.h"
#include "deltaq/process.h"

namespace deltaq {

// Reduces the records of one key to their net change: N, X and blank, R, or
// none; or for a process without before images, one blank, D or A.
//
// Two changes are joined only if the second starts from what the first has
// left. So each kind of target ends as it would with all records, even if a
// producer has sent images that contradict each other.
class NetChange {
 public:
  NetChange(const SchemaPtr& schema, const Process& process);

  // Takes the key's next record, which has a consumer's mode and signs. What it
  // cannot be joined with goes to `out`.
  void Add(RecordMode mode, std::span<const Value> values, RecordBatch& out);
  // Appends what is left, and begins another key.
  void Finish(RecordBatch& out);

 private:
  bool Join(RecordMode mode, std::span<const Value> values);
  bool JoinAdditive(std::span<const Value> values);

  const bool overwrites_;
  // Each holds one record or none. Together they are the change so far.
  RecordBatch before_;
  RecordBatch after_;
  // A before image has cancelled `after_`, and its after image comes next.
  bool awaits_after_ = false;
  // The mode that this after image then gets.
  RecordMode awaited_mode_ = RecordMode::kAfter;
};

}  // namespace deltaq
