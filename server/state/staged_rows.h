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

void StageRows(StagingId staging, Changes& changes, storage::WriteBatch& out);

// Some rows, read for one step of a large LUW.
class FetchedRows {
 public:
  static absl::StatusOr<FetchedRows> Read(
      storage::ClaimedStore& store, StagingId staging,
      std::span<const std::string> row_keys);

  // Neither outlasts this. The rows in the state, and those rows as the LUW's
  // earlier steps have left them.
  RowLookup stored() const;
  RowLookup staged() const;

 private:
  struct Versions {
    std::optional<std::string> stored;
    std::optional<std::string> staged;
  };
  absl::flat_hash_map<std::string, Versions> rows_;
};

// The LUW's DataSources are locked while this runs.
class RowApplier {
 public:
  // `copies` are by keys::RowPrefix.
  RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
             std::map<std::string, std::vector<RunningCopy>> copies,
             size_t step_bytes);

  // False once all is applied, and the staged rows are gone.
  absl::StatusOr<bool> Step();

 private:
  storage::ClaimedStore* store_;
  stored::Unapplied luw_;
  std::map<std::string, std::vector<RunningCopy>> copies_;
  size_t step_bytes_;
  std::string prefix_;
  storage::KeyRange rest_;
};

// Applies the rows of committed LUWs, and drops all other staged rows.
absl::Status RecoverStagedRows(storage::ClaimedStore& store, size_t step_bytes,
                               storage::WriteBatch& out);

}  // namespace deltaq::server
