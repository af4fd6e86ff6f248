#pragma once

// A large LUW writes its rows aside, commits, and only then applies them to the
// state. Each step of that stores how far it has come, so a restart goes on
// from there.

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/state/copy.h"
#include "server/state/row_editor.h"

namespace deltaq::server {

void StageRows(StagingId staging, const WorkingRows& rows,
               storage::WriteBatch& out);

// Replaces the fetched rows of these keys with what the LUW's earlier steps
// have staged for them. Fails as Store::Get does beyond `max_bytes`.
absl::Status FetchStagedRows(storage::ClaimedStore& store, StagingId staging,
                             std::span<const std::string> row_keys,
                             size_t max_bytes, WorkingRows& rows);

// The staged rows of the LUW that are still to be applied.
storage::KeyRange RowsToApply(const stored::Unapplied& luw);

using CopiesBySource = std::map<SourceId, std::vector<RunningCopy>>;

// Applies one LUW's rows in the order of their keys, and any rows earlier that
// a push needs. Thread-safe.
// REQUIRES: until all are applied, nobody scans the LUW's states, and whoever
// needs a row of them calls ApplyKeys first.
class RowApplier {
 public:
  // Takes rows that are now in the store, before any other call goes on.
  using Applied = absl::FunctionRef<void(std::span<const KeyedRow>)>;

  RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
             CopiesBySource copies, size_t step_bytes);

  // Returns false once all is applied, and the staged rows are discarded.
  absl::StatusOr<bool> Step(Applied applied);

  // Fails as Store::Get does if the rows have over `max_bytes`.
  absl::Status ApplyKeys(std::span<const std::string> row_keys,
                         size_t max_bytes, Applied applied);

  // Returns the DataSources that have rows left to apply.
  absl::StatusOr<std::vector<SourceId>> ListSources();

 private:
  // Adds the writes for the first of the staged rows to `out`, and returns how
  // many it has taken. Their keys are those in the state.
  absl::StatusOr<size_t> Write(
      std::span<const storage::RangeCursor::Item> staged, WorkingRows& written,
      storage::WriteBatch& out) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  storage::ClaimedStore& store_;
  const size_t step_bytes_;
  const std::string prefix_;

  // It is held while the store works.
  Mutex mutex_;
  stored::Unapplied luw_ ABSL_GUARDED_BY(mutex_);
  CopiesBySource copies_ ABSL_GUARDED_BY(mutex_);
  bool done_ ABSL_GUARDED_BY(mutex_) = false;
};

// Returns the committed LUWs whose rows are not all applied.
absl::StatusOr<std::vector<stored::Unapplied>> ReadUnapplied(
    storage::ClaimedStore& store);

// Discards all staged rows but those of these LUWs.
absl::Status DiscardOtherStagedRows(storage::ClaimedStore& store,
                                    std::span<const stored::Unapplied> kept,
                                    storage::WriteBatch& out);

}  // namespace deltaq::server
