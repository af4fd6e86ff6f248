#include "server/commit/recovery.h"

#include "server/commit/upgrade.h"
#include "server/format/parse.h"
#include "server/log/segment.h"
#include "server/state/first_fill.h"
#include "server/state/journal.h"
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

}  // namespace

absl::StatusOr<Recovered> Recover(storage::ClaimedStore& store,
                                  const Environment& environment) {
  const size_t step_bytes = environment.limits.step_bytes;
  Recovered recovered;
  DQ_ASSIGN(recovered.catalog, Catalog::Load(store, environment.for_salvage));
  storage::WriteBatch batch;
  stored::System& system = recovered.catalog.system;
  if (environment.for_salvage) {
    DQ_TRY(SalvageJournal(store, recovered.catalog.Definitions(), step_bytes));
    system.clear_journal_head();
    batch.Put(std::string(keys::kSystem), system.SerializeAsString());
  }
  DQ_TRY(RecoverStagedRows(store, step_bytes, batch));
  DQ_TRY(DropAllUnpublished(store, batch));
  for (const auto& [name, source] : recovered.catalog.sources) {
    DQ_TRY(RecoverFirstFill(store, source.definition->id, source.queue, batch));
  }
  DQ_TRY(UpgradeCatalog(store, step_bytes, recovered.catalog, batch));

  const std::string epochs_key(keys::kEpochs);
  DQ_ASSIGN(const auto epochs, store.GetOne(epochs_key));
  DQ_ASSIGN(recovered.epochs, Parse<stored::Epochs>(epochs.value_or("")));
  BeginEpoch(Position{system.head()}, environment.random(), recovered.epochs);
  batch.Put(epochs_key, recovered.epochs.SerializeAsString());
  DQ_TRY(store.Commit(batch, storage::Durability::kSynced));
  return recovered;
}

}  // namespace deltaq::server
