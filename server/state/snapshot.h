#pragma once

// A snapshot or setup is staged by key while it uploads, and then merged with
// the state, so that neither has to fit in memory.

#include <cstdint>
#include <optional>

#include "model/rules/selection.h"
#include "server/state/row_editor.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Of two records with one key, the later wins.
absl::Status StageContent(const Definition& definition,
                          const RecordBatch& records, uint64_t earlier_records,
                          StagingId content, storage::WriteBatch& out);

struct SnapshotRules {
  // Keys touched after this are left alone.
  Position base{};
  // Bound to the latest schema.
  Selection selection;
  bool allow_mass_delete = false;
};

// The DataSource is locked while this runs.
class ContentMerge {
 public:
  // Without rules it is a setup: it adds the rows of keys that were never
  // touched, and queues nothing.
  ContentMerge(storage::ClaimedStore& store, DefinitionPtr definition,
               StagingId content, std::optional<SnapshotRules> rules,
               size_t step_bytes);

  // Nullopt at the end, where a snapshot that deletes too much is refused.
  absl::StatusOr<std::optional<Changes>> Next();

 private:
  // Either row may be null.
  absl::Status Merge(const std::string& key, const std::string* pushed,
                     const std::string* held, RowEditor& editor);
  absl::Status CheckDeletions() const;

  DefinitionPtr definition_;
  std::optional<SnapshotRules> rules_;
  size_t step_bytes_;
  size_t prefix_size_;
  storage::RangeCursor pushed_;
  storage::RangeCursor held_;
  RowDecoder decoder_;
  std::vector<Value> values_;

  uint64_t pushed_rows_ = 0;
  uint64_t covered_rows_ = 0;
  uint64_t deleted_rows_ = 0;
};

}  // namespace deltaq::server
