#pragma once

// Nobody reads a state that is unfilled and empty, and there is nothing to
// compare its content with. So that content goes straight into the state,
// before the commit that publishes it, and each row is written only once.
//
// Until that commit the queue still counts no rows. Whatever lies in such a
// state is thus left over from a fill that failed, and must be dropped before
// the DataSource is unlocked, or else by the next start.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "deltaq/batch.h"
#include "server/state/figures.h"

namespace deltaq::server {

// Whether the state is unfilled, and has neither a row nor a tombstone.
bool IsBlank(const stored::Queue& queue);

// REQUIRES: the DataSource is blank, and locked for as long as this is in use.
class FirstFill {
 public:
  // The content has `records` rows, and is as old as `base`.
  FirstFill(storage::ClaimedStore& store, DefinitionPtr definition,
            Position base, uint64_t records);

  // Turns the next records into rows. The caller commits `out` before the next
  // call. Returns false if a key repeats, which ends the fill: only a merge
  // knows the rules for that.
  absl::StatusOr<bool> Add(const RecordBatch& records,
                           storage::WriteBatch& out);

  const StateFigures& figures() const { return figures_; }

 private:
  // Returns whether all the keys are new. `order` has their indexes, sorted by
  // key.
  absl::StatusOr<bool> NoteKeys(std::span<const std::string> row_keys,
                                std::span<const size_t> order);
  // Returns false if the key is certainly new.
  bool AddToFilter(std::string_view key);

  storage::ClaimedStore& store_;
  DefinitionPtr definition_;
  Position base_;
  StateFigures figures_;
  // These two spare nearly every look for a repeated key in the store.
  std::string highest_key_;
  std::vector<uint64_t> bloom_filter_;
};

void DropFirstFill(SourceId source, storage::WriteBatch& out);

// Drops the rows of a fill that a stop of the server has cut short.
absl::Status RecoverFirstFill(storage::ClaimedStore& store, SourceId source,
                              const stored::Queue& queue,
                              storage::WriteBatch& out);

}  // namespace deltaq::server
