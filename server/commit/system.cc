#include "server/commit/system.h"

#include "server/commit/holders.h"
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
  auto system = std::make_shared<System>(
      std::move(environment), std::move(store), std::move(recovered));
  DQ_TRY(system->rows().Replay(definitions, journal_head));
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
                    }) {}

void System::Close() {
  store_->Close();
  group_commit_.WakeAllWatchers();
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
  if (!group_commit_.IsLocked(source)) {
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

absl::Status System::CheckSpace() {
  if (store_->space().level != storage::Space::Level::kFull) {
    return absl::OkStatus();
  }
  return ReadCatalog([](const Catalog& catalog) {
    return Error(Reason::kDiskFull, "the server's disk is full. " +
                                        DescribeLargestHold(catalog) +
                                        "; pushes resume once there is room");
  });
}

std::shared_ptr<void> System::BeginReading(RequestId request) {
  const MutexLock lock(mutex_);
  std::erase_if(readers_,
                [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<void> reading = readers_[request].lock();
  if (!reading) {
    readers_[request] = reading = std::make_shared<bool>();
  }
  return reading;
}

bool System::IsBeingRead(RequestId request) {
  const MutexLock lock(mutex_);
  const auto found = readers_.find(request);
  return found != readers_.end() && !found->second.expired();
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
