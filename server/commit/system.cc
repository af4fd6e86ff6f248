#include "server/commit/system.h"

#include "server/commit/holders.h"
#include "server/log/entries.h"
#include "server/log/segment.h"
#include "server/delivery/checkpoints.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

std::string SourceTopic(const std::string& name) { return "d" + name; }
std::string SubscriptionTopic(const std::string& name) { return "s" + name; }

}  // namespace

absl::StatusOr<std::shared_ptr<System>> System::Load(Environment environment,
                                                     const std::string& name) {
  DQ_ASSIGN(storage::Claim claim, environment.store->ClaimSystem(name));
  auto system =
      std::make_shared<System>(std::move(environment), std::move(claim));
  DQ_TRY(system->Recover());
  return system;
}

System::System(Environment environment, storage::Claim claim)
    : last{.clean_up = environment.now()},
      environment_(std::move(environment)),
      store_(environment_.store, std::move(claim)),
      writer_([this](std::span<Operation> group) { return Commit(group); },
              [this] {
                environment_.post(
                    [self = shared_from_this()] { self->writer_.RunGroup(); });
              }) {}

absl::Status System::Recover() {
  DQ_ASSIGN(catalog_, Catalog::Load(store_));
  BeginEpoch(Position{catalog_.system.head()}, environment_.random(),
             catalog_.epochs);
  return ChangeAlone([this](Transaction& transaction) -> absl::Status {
    storage::WriteBatch writes;
    DQ_TRY(RecoverStagedRows(store_, limits().step_bytes, writes));
    DQ_TRY(DropAllUnpublished(store_, writes));
    writes.Put(std::string(keys::kEpochs), catalog_.epochs.SerializeAsString());
    transaction.batch = std::move(writes);
    for (const auto& [name, subscriber] : catalog_.subscribers) {
      for (const stored::Request* request : LiveRequests(subscriber.pointer)) {
        if (request->state() == stored::Request::PREPARING) {
          DQ_TRY(transaction.ChangePointer(name, [&](Transitions& transitions) {
            transitions.Cancel(RequestId{request->id()});
            return absl::OkStatus();
          }));
        }
      }
    }
    return absl::OkStatus();
  });
}

std::vector<absl::Status> System::Commit(std::span<Operation> group) {
  Transaction transaction(catalog_, limits(), environment_.now());
  for (const Operation& operation : group) {
    if (operation.want) {
      operation.want(transaction);
    }
  }
  absl::Status status = transaction.Fetch(store_);
  std::vector<absl::Status> outcomes;
  if (status.ok()) {
    for (const Operation& operation : group) {
      outcomes.push_back(operation.apply(transaction));
    }
    transaction.Seal();
    // Even an answer that changes nothing is right only while the claim holds.
    status =
        transaction.batch.changes.empty()
            ? store_.CheckClaim()
            : store_.Commit(transaction.batch, storage::Durability::kSynced);
  }
  if (!status.ok()) {
    if (store_.closed()) {
      watchers_.WakeAll();
    }
    outcomes.assign(group.size(), status);
    return outcomes;
  }
  {
    const std::lock_guard lock(catalog_mutex_);
    transaction.Publish(catalog_);
  }
  for (const auto& [name, source] : transaction.sources.changes()) {
    watchers_.Wake(SourceTopic(name));
  }
  for (const auto& [name, subscriber] : transaction.subscribers.changes()) {
    watchers_.Wake(SubscriptionTopic(name));
  }
  return outcomes;
}

void System::Close() {
  store_.Close();
  watchers_.WakeAll();
}

absl::StatusOr<Source> System::FindSource(const std::string& name) {
  return Look([&](const Catalog& catalog) -> absl::StatusOr<Source> {
    DQ_ASSIGN(const Source* source, catalog.FindSource(name));
    return *source;
  });
}

absl::StatusOr<SubscriberSnapshot> System::FindSubscriber(
    const std::string& name) {
  return Look([&](const Catalog& catalog) {
    return SubscriberSnapshot::Of(catalog, name);
  });
}

absl::Status System::Change(std::function<absl::Status(Transaction&)> apply) {
  return writer_.Run({.apply = std::move(apply)});
}

absl::Status System::ChangeAlone(
    std::function<absl::Status(Transaction&)> apply) {
  return writer_.Run({.apply = std::move(apply), .alone = true});
}

absl::Status System::CheckUnlocked(const std::string& source) {
  if (!writer_.IsLocked(source)) {
    return absl::OkStatus();
  }
  return Error(Reason::kUnavailable,
               "DataSource " + source + " is taking a large LUW; try again");
}

absl::Status System::CheckSpace() {
  if (store_.space().level != storage::Space::Level::kFull) {
    return absl::OkStatus();
  }
  return Look([](const Catalog& catalog) {
    return Error(Reason::kDiskFull, "the server's disk is full. " +
                                        DescribeLargestHold(catalog) +
                                        "; pushes resume once there is room");
  });
}

std::shared_ptr<void> System::Watch(const std::string& subscription,
                                    std::function<void()> wake) {
  std::vector<std::string> topics;
  {
    const std::lock_guard lock(catalog_mutex_);
    const auto subscriber = catalog_.FindSubscriber(subscription);
    if (!subscriber.ok()) {
      return nullptr;
    }
    for (const std::string& source : (*subscriber)->SourceNames()) {
      topics.push_back(SourceTopic(source));
    }
  }
  topics.push_back(SubscriptionTopic(subscription));
  return watchers_.Add(topics, std::move(wake));
}

std::shared_ptr<void> System::BeginReading(RequestId request) {
  const std::lock_guard lock(notes_mutex_);
  std::erase_if(readers_,
                [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<void> reading = readers_[request].lock();
  if (!reading) {
    readers_[request] = reading = std::make_shared<bool>();
  }
  return reading;
}

bool System::IsBeingRead(RequestId request) {
  const std::lock_guard lock(notes_mutex_);
  const auto found = readers_.find(request);
  return found != readers_.end() && !found->second.expired();
}

absl::StatusOr<std::optional<absl::Time>> System::TimeAfter(SourceId source,
                                                            Position after) {
  std::unique_lock lock(notes_mutex_);
  if (const auto known = times_after_.find({source, after});
      known != times_after_.end()) {
    return known->second;
  }
  lock.unlock();
  DQ_ASSIGN(const auto entry, EntryAfter(store_, source, after));
  if (!entry) {
    return std::nullopt;
  }
  lock.lock();
  if (times_after_.size() > 2 * limits().max_subscriptions) {
    times_after_.clear();
  }
  return times_after_[{source, after}] = absl::FromUnixMicros(entry->time());
}

}  // namespace deltaq::server
