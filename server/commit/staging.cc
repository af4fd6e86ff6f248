#include "server/commit/staging.h"

#include "server/format/discards.h"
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
      Discard(rows, batch);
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
  // What this cannot drop, the next Load does.
  system_->background().Run(
      {.step = [system = system_,
                ids = std::move(ids_)]() -> absl::StatusOr<bool> {
        DQ_TRY(DropStaged(system->store(), ids));
        return false;
      }});
}

StagingId Staging::NewId() {
  return ids_.emplace_back(StagingId{system_->environment().random()});
}

absl::Status Staging::DropUnpublishedSegments() {
  storage::WriteBatch batch;
  for (const StagingId id : ids_) {
    DQ_TRY(DropIfUnpublished(system_->store(), id, batch));
  }
  return batch.changes.empty()
             ? absl::OkStatus()
             : system_->store().Commit(batch, storage::Durability::kDeferred);
}

absl::Status WriteAside(System& system, const storage::WriteBatch& batch) {
  if (batch.changes.empty()) {
    return absl::OkStatus();
  }
  DQ_TRY(system.CheckTakesRecords());
  return system.store().Commit(batch, storage::Durability::kDeferred);
}

}  // namespace deltaq::server
