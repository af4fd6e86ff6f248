#include "server/commit/recovery.h"

#include <algorithm>

#include "server/format/parse.h"
#include "server/log/segment.h"
#include "server/state/figures.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

// Positions after `head` will belong to the new epoch. An epoch in which no LUW
// took a position is dropped.
void BeginEpoch(Position head, uint64_t random, stored::Epochs& epochs) {
  auto& list = *epochs.mutable_epochs();
  while (!list.empty() && list.rbegin()->first_position() > Number(head)) {
    list.RemoveLast();
  }
  stored::Epochs::Epoch& epoch = *list.Add();
  // The id is never 0, and is small enough to be exact as a JSON number.
  epoch.set_id(random >> 11 | 1);
  epoch.set_first_position(Number(head) + 1);
}

// Format 1 kept no checksum of the state. It also dated a snapshot's rows by
// their commit, so a snapshot whose base lies before that cannot be merged.
absl::Status UpgradeState(storage::ClaimedStore& store, size_t step_bytes,
                          Source& source, storage::WriteBatch& out) {
  StateFigures found;
  Position latest{source.queue.oldest_base()};
  DQ_TRY(ForEachRow(store, source.definition->id, step_bytes,
                    [&](const std::string& key, const StoredRow& row) {
                      found.Add(key, row);
                      latest = std::max(latest, row.as_of);
                    }));
  DQ_TRY(found.CheckAgainst(source.queue, source.definition->name()));
  source.queue.set_checksum(found.checksum);
  source.queue.set_oldest_base(Number(latest));
  out.Put(keys::Named(keys::kQueues, source.definition->name()),
          source.queue.SerializeAsString());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Recovered> Recover(storage::ClaimedStore& store,
                                  const Environment& environment) {
  const size_t step_bytes = environment.limits.step_bytes;
  Recovered recovered;
  DQ_ASSIGN(recovered.catalog, Catalog::Load(store));
  storage::WriteBatch batch;
  DQ_TRY(RecoverStagedRows(store, step_bytes, batch));
  DQ_TRY(DropAllUnpublished(store, batch));

  for (auto& [name, source] : recovered.catalog.sources) {
    if (source.queue.has_checksum()) {
      continue;
    }
    // A damaged state stays as it is. Each whole read of it will report the
    // damage, and the other DataSources go on working.
    const absl::Status upgraded =
        UpgradeState(store, step_bytes, source, batch);
    if (!upgraded.ok() && ReasonOf(upgraded) != Reason::kDamaged) {
      return upgraded;
    }
  }

  const std::string epochs_key(keys::kEpochs);
  DQ_ASSIGN(const auto epochs, store.GetOne(epochs_key));
  DQ_ASSIGN(recovered.epochs, Parse<stored::Epochs>(epochs.value_or("")));
  BeginEpoch(Position{recovered.catalog.system.head()}, environment.random(),
             recovered.epochs);
  batch.Put(epochs_key, recovered.epochs.SerializeAsString());
  DQ_TRY(store.Commit(batch, storage::Durability::kSynced));
  return recovered;
}

}  // namespace deltaq::server
