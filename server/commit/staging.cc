#include "server/commit/staging.h"

#include "server/log/segment.h"

namespace deltaq::server {
namespace {

absl::Status DropStaged(storage::ClaimedStore& store,
                        const std::vector<StagingId>& ids) {
  storage::WriteBatch batch;
  for (const StagingId id : ids) {
    DQ_TRY(DropIfUnpublished(store, id, batch));
    const storage::KeyRange rows =
        keys::Under(keys::Staged(keys::kStagedRows, id));
    DQ_ASSIGN(const storage::Page page, store.Scan(rows, 1));
    if (!page.items.empty()) {
      batch.DeleteRange(rows);
    }
  }
  return batch.changes.empty()
             ? absl::OkStatus()
             : store.Commit(batch, storage::Durability::kDeferred);
}

}  // namespace

Staging::~Staging() {
  if (!system_ || ids_.empty() || system_->store().closed()) {
    return;
  }
  system_->environment().post([system = system_, ids = std::move(ids_)] {
    // What this cannot drop, the next Load does.
    DropStaged(system->store(), ids).IgnoreError();
  });
}

StagingId Staging::NewId() {
  return ids_.emplace_back(StagingId{system_->environment().random()});
}

absl::Status WriteAside(System& system, const storage::WriteBatch& batch) {
  if (batch.changes.empty()) {
    return absl::OkStatus();
  }
  DQ_TRY(system.CheckSpace());
  return system.store().Commit(batch, storage::Durability::kDeferred);
}

}  // namespace deltaq::server
