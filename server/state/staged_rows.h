#pragma once

// A large LUW writes its rows aside, commits, and only then applies them to the
// state. Applying is idempotent, so a restart simply does it again.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/state/copy.h"
#include "server/state/row_editor.h"

namespace deltaq::server {

void StageRows(StagingId staging, const WorkingRows& rows,
               storage::WriteBatch& out);

// Replaces the fetched rows of these keys with what the LUW's earlier steps
// have staged for them.
absl::Status FetchStagedRows(storage::ClaimedStore& store, StagingId staging,
                             std::span<const std::string> row_keys,
                             WorkingRows& rows);

// REQUIRES: the LUW's DataSources are locked for as long as this is in use.
class RowApplier {
 public:
  // `copies` has each DataSource's running copies under its id.
  RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
             std::map<SourceId, std::vector<RunningCopy>> copies,
             size_t step_bytes);

  // Puts the rows that it has applied into `applied`. Returns false once all is
  // applied, and the staged rows are gone.
  absl::StatusOr<bool> Step(WorkingRows& applied);

 private:
  storage::ClaimedStore* store_;
  stored::Unapplied luw_;
  std::map<SourceId, std::vector<RunningCopy>> copies_;
  size_t step_bytes_;
  std::string prefix_;
  storage::KeyRange rest_;
};

// Applies the rows of committed LUWs, and drops all other staged rows.
absl::Status RecoverStagedRows(storage::ClaimedStore& store, size_t step_bytes,
                               storage::WriteBatch& out);

}  // namespace deltaq::server
