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

  // The rows in the state, and those rows as the LUW's earlier steps have left
  // them. The lookups must not outlive this, and know only the fetched keys.
  RowLookup stored() const;
  RowLookup staged() const;

 private:
  struct Versions {
    std::optional<std::string> stored;
    std::optional<std::string> staged;
  };

  const Versions& VersionsOf(const std::string& key) const;

  absl::flat_hash_map<std::string, Versions> rows_;
};

// REQUIRES: the LUW's DataSources are locked for as long as this is in use.
class RowApplier {
 public:
  // `copies` has each DataSource's running copies under its keys::RowPrefix.
  RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
             std::map<std::string, std::vector<RunningCopy>> copies,
             size_t step_bytes);

  // Returns false once all is applied, and the staged rows are gone.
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
