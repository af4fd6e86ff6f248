#include "server/commit/recovery.h"

#include <algorithm>

#include "server/commit/upgrade.h"
#include "server/format/parse.h"
#include "server/log/segment.h"
#include "server/state/first_fill.h"
#include "server/state/journal.h"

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

// A salvage and an upgrade read whole states, so they need every row applied.
// Otherwise a few steps show whether the rest can be left to the background.
absl::Status TakeUpStagedRows(storage::ClaimedStore& store,
                              const Environment& environment,
                              Recovered& recovered, storage::WriteBatch& out) {
  constexpr int kFirstSteps = 2;
  const bool needs_all =
      environment.for_salvage ||
      std::ranges::any_of(recovered.catalog.sources, [](const auto& entry) {
        return !entry.second.queue.has_checksum();
      });
  DQ_ASSIGN(const std::vector<stored::Unapplied> luws, ReadUnapplied(store));
  for (const stored::Unapplied& luw : luws) {
    auto applier = std::make_shared<RowApplier>(store, luw, CopiesBySource(),
                                                environment.limits.step_bytes);
    const int steps = store.space().reserve_is_running_out ? 0 : kFirstSteps;
    absl::StatusOr<bool> more = true;
    for (int step = 0; more.value_or(false) && (needs_all || step < steps);
         ++step) {
      more = applier->Step([](std::span<const KeyedRow>) {});
    }
    if (needs_all || !IsRetryable(more.status())) {
      DQ_TRY(more.status());
    }
    if (more.value_or(true)) {
      recovered.appliers.push_back(std::move(applier));
    }
  }
  return DiscardOtherStagedRows(store, luws, out);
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
  DQ_TRY(TakeUpStagedRows(store, environment, recovered, batch));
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
