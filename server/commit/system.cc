#include "server/commit/system.h"

#include <algorithm>

#include "server/commit/deletion.h"
#include "server/commit/holders.h"
#include "server/format/discards.h"
#include "server/log/entries.h"

namespace deltaq::server {

absl::StatusOr<std::shared_ptr<System>> System::Load(Environment environment,
                                                     const std::string& name) {
  DQ_ASSIGN(storage::Claim claim, environment.store->ClaimSystem(name));
  auto store = std::make_unique<storage::ClaimedStore>(environment.store,
                                                       std::move(claim));
  DQ_ASSIGN(Recovered recovered, Recover(*store, environment));
  const DefinitionsById definitions = recovered.catalog.Definitions();
  const uint64_t journal_head = recovered.catalog.system.journal_head();
  const auto appliers = std::move(recovered.appliers);
  auto system = std::make_shared<System>(
      std::move(environment), std::move(store), std::move(recovered));
  DQ_TRY(system->rows().Replay(definitions, journal_head));
  system->store_->set_after_commit(
      [self = system.get()](const storage::WriteBatch& batch) {
        if (HasDiscards(batch)) {
          self->DeleteDiscarded();
        }
      });
  for (const std::shared_ptr<RowApplier>& applier : appliers) {
    if (const absl::Status resumed = system->ResumeApplying(applier);
        !resumed.ok()) {
      system->Close();
      return resumed;
    }
  }
  system->DeleteDiscarded();
  return system;
}

System::System(Environment environment,
               std::unique_ptr<storage::ClaimedStore> store,
               Recovered recovered)
    : environment_(std::move(environment)),
      store_(std::move(store)),
      epochs_(std::move(recovered.epochs)),
      rows_(*store_, *environment_.row_memory, environment_.limits.step_bytes,
            [this] {
              environment_.post(
                  [self = shared_from_this()] { self->rows_.WriteBackStep(); });
            }),
      group_commit_(environment_, *store_, rows_, std::move(recovered.catalog),
                    [this] {
                      environment_.post([self = shared_from_this()] {
                        self->group_commit_.RunGroup();
                      });
                    }),
      background_(environment_, *store_) {}

void System::Close() {
  store_->Close();
  group_commit_.WakeAllWatchers();
  // Whatever waits for a tick must run to learn that it has failed.
  background_.Resume();
  group_commit_.EndAllReservations();
}

absl::Status System::ResumeApplying(std::shared_ptr<RowApplier> applier) {
  Application application{std::move(applier)};
  DQ_ASSIGN(application.ids, application.applier->ListSources());
  group_commit_.ReadCatalog([&](const Catalog& catalog) {
    for (const auto& [name, source] : catalog.sources) {
      if (std::ranges::binary_search(application.ids, source.definition->id)) {
        application.names.push_back(name);
      }
    }
  });
  group_commit_.Lock(application.names);
  ApplyRows(std::move(application));
  return absl::OkStatus();
}

void System::ApplyRows(Application application) {
  rows_.BeginApplying(application.ids, application.applier);
  group_commit_.AllowAccessByKey(application.names);
  const auto step = [self = shared_from_this(),
                     applier = application.applier]() -> absl::StatusOr<bool> {
    if (self->store_->space().reserve_is_running_out) {
      return Error(Reason::kDiskFull,
                   "the disk is too full to apply a large LUW");
    }
    return self->rows_.ApplyStep(*applier);
  };
  const auto end = [this, application](const absl::Status& status) {
    if (status.ok()) {
      rows_.EndApplying(application.ids);
    } else {
      // The LUW is committed, and nobody may see a state that lacks part of it.
      Close();
    }
    group_commit_.Unlock(application.names);
    if (application.on_stop) {
      application.on_stop();
    }
  };
  background_.Run(
      {.step = step, .on_pause = application.on_stop, .on_end = end});
}

void System::DeleteDiscarded() {
  if (deletion_requests_++ != 0) {
    return;
  }
  const auto step = [self = shared_from_this()]() -> absl::StatusOr<bool> {
    const uint64_t requests = self->deletion_requests_;
    DQ_ASSIGN(const bool found, DeleteSomeDiscarded(*self->store_));
    return found || (self->deletion_requests_ -= requests) != 0;
  };
  const auto end = [this](const absl::Status& status) {
    if (!status.ok()) {
      deletion_requests_ = 0;
    }
    const MutexLock lock(mutex_);
    last_deletion_ = status;
  };
  background_.Run({.step = step, .on_end = end});
}

absl::Status System::last_deletion() {
  const MutexLock lock(mutex_);
  return last_deletion_;
}

absl::Status System::CheckTrouble() {
  DQ_TRY(group_commit_.CheckNotStalled());
  DQ_TRY(group_commit_.last_outcome());
  DQ_TRY(rows_.last_write_back());
  return background_.trouble();
}

absl::StatusOr<Source> System::FindSource(const std::string& name) {
  return ReadCatalog([&](const Catalog& catalog) -> absl::StatusOr<Source> {
    DQ_ASSIGN(const Source* source, catalog.FindSource(name));
    return *source;
  });
}

absl::StatusOr<SubscriberWithSources> System::FindSubscriber(
    const std::string& name, CopiedSources which) {
  return ReadCatalog([&](const Catalog& catalog) {
    return catalog.CopySubscriber(name, which);
  });
}

absl::Status System::Change(std::function<absl::Status(Transaction&)> apply) {
  return group_commit_.Run({.apply = std::move(apply)});
}

absl::Status System::ChangeAlone(
    std::function<absl::Status(Transaction&)> apply) {
  return group_commit_.Run({.apply = std::move(apply), .alone = true});
}

absl::Status System::CheckUnlocked(const std::string& source) {
  if (group_commit_.IsFreeOrReserve(source)) {
    return absl::OkStatus();
  }
  return Error(Reason::kUnavailable,
               "DataSource " + source +
                   " is locked while a large LUW is stored; try again");
}

absl::StatusOr<ByteBudget::Lease> System::LeaseMemory(size_t bytes) const {
  if (ByteBudget::Lease lease = environment_.budget->TryLease(bytes)) {
    return lease;
  }
  return Error(Reason::kOverloaded,
               "the server has too much work in flight; try again shortly");
}

absl::Status System::CheckTakesRecords() {
  DQ_TRY(group_commit_.CheckNotStalled());
  if (store_->space().level != storage::Space::Level::kFull) {
    return absl::OkStatus();
  }
  return ReadCatalog([](const Catalog& catalog) {
    return Error(Reason::kDiskFull, "the server's disk is full. " +
                                        DescribeLargestHold(catalog) +
                                        "; pushes resume once there is room");
  });
}

absl::StatusOr<std::optional<absl::Time>> System::TimeOfLuwAfter(
    SourceId source, Position after) {
  {
    const MutexLock lock(mutex_);
    if (const auto known = luw_times_.find({source, after});
        known != luw_times_.end()) {
      return known->second;
    }
  }
  DQ_ASSIGN(const auto entry, EntryAfter(*store_, source, after));
  if (!entry) {
    return std::nullopt;
  }
  const MutexLock lock(mutex_);
  if (luw_times_.size() > 2 * limits().max_subscriptions) {
    luw_times_.clear();
  }
  return luw_times_[{source, after}] = absl::FromUnixMicros(entry->time());
}

}  // namespace deltaq::server
