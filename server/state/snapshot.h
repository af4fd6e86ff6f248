#pragma once

// A snapshot or setup is staged by key while it uploads, and is then merged
// with the state, so that neither has to fit in memory.
//
// Each key ends with its newest evidence. A push is as old as its position. A
// snapshot is as old as its base, and wins a tie, because the source was read
// after that position. docs/delta-rules.md gives the whole rule.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "model/rules/selection.h"
#include "server/state/copy.h"
#include "server/state/kept_keys.h"
#include "server/state/partial_snapshots.h"
#include "server/state/row_editor.h"
#include "server/state/staged_content.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

struct MergeRules {
  // A setup only adds the rows of keys that no push has named.
  bool is_setup = false;
  // The state is unfilled, so there are no differences to queue.
  bool fills_state = false;
  Position base{};
  // It is bound to the latest schema.
  Selection selection;
  bool allow_mass_delete = false;
  // If set, these rows stay although the content lacks them.
  std::shared_ptr<const KeptKeys> kept;
  // If set, the content is merged with the state as this copy sees it.
  std::optional<RunningCopy> copy;
};

// REQUIRES: for as long as this is in use, the DataSource is locked or the copy
// of its rules is running.
class ContentMerge {
 public:
  // `queue` holds the figures of the state, and `earlier` must outlive this.
  ContentMerge(storage::ClaimedStore& store, DefinitionPtr definition,
               stored::Queue queue, const PartialSnapshots& earlier,
               StagedContent content, MergeRules rules, size_t step_bytes);

  // Returns the changes of the next keys, or nullopt at the end. The end can
  // still be an error: the state is damaged, or too many rows would be deleted.
  absl::StatusOr<std::optional<Changes>> Next(WorkingRows& rows);

 private:
  // Takes all staged rows with the next key, and keeps the last of them as
  // `staged_row_`. Returns their size.
  absl::StatusOr<size_t> TakeStagedRows(const std::string& key,
                                        uint64_t& overridden_rows);
  // Whether the stored row needs no closer look, since it is `staged_row_`.
  bool IsUnchanged(const StoredRow& stored) const;
  absl::Status RefuseRepeatedKey(uint64_t first, uint64_t second);

  // The editor is at the key. `staged` says whether `values_` is its new row.
  void MergeSnapshotRow(const std::string& key, bool staged, RowEditor& editor);
  absl::Status CheckDeletions() const;

  DefinitionPtr definition_;
  stored::Queue queue_;
  const PartialSnapshots* earlier_;
  bool has_content_;
  MergeRules rules_;
  size_t step_bytes_;
  StagedContentReader staged_;
  storage::RangeCursor stored_;
  RowDecoder decoder_;
  // The row and its decoded values point into the bytes.
  std::string staged_bytes_;
  StoredRow staged_row_;
  std::vector<Value> values_;

  StateFigures stored_figures_;
  uint64_t covered_rows_ = 0;
  uint64_t deleted_rows_ = 0;
};

}  // namespace deltaq::server
