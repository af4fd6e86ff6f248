// The commit path from start to end: an operation is queued, joins a group, has
// its keys prefetched, is applied, stored and published, and gets its answer.

#include "server/commit/group_commit.h"

#include <algorithm>
#include <optional>

namespace deltaq::server {
namespace {

constexpr std::chrono::seconds kLongestHealthyCommit(5);

absl::Status StalledCommit() {
  return Error(
      Reason::kOverloaded,
      "the store has not answered a commit for over five seconds; try again");
}

std::string SourceTopic(const std::string& name) { return "d" + name; }
std::string SubscriptionTopic(const std::string& name) { return "s" + name; }

}  // namespace

GroupCommit::GroupCommit(const Environment& environment,
                         storage::ClaimedStore& store, RowStore& rows,
                         Catalog catalog, std::function<void()> schedule)
    : environment_(environment),
      store_(store),
      rows_(rows),
      schedule_(std::move(schedule)),
      catalog_(std::move(catalog)) {}

void GroupCommit::Submit(Operation operation) {
  {
    const MutexLock lock(mutex_);
    queue_.Add(std::move(operation));
  }
  RunGroup();
}

absl::Status GroupCommit::Run(Operation operation) {
  std::optional<absl::Status> outcome;
  operation.done = [this, &outcome](absl::Status status) {
    const MutexLock lock(mutex_);
    outcome = std::move(status);
    changed_.NotifyAll();
  };
  operation.owner = &outcome;
  Submit(std::move(operation));
  // A blocked caller runs groups too. Otherwise all threads could be blocked
  // here, with none left for the scheduled groups.
  for (;; RunGroup()) {
    const MutexLock lock(mutex_);
    while (!outcome && (running_since_ || !queue_.has_ready())) {
      if (IsStalled() && queue_.Withdraw(&outcome)) {
        return StalledCommit();
      }
      changed_.WaitUntil(mutex_, Clock::now() + std::chrono::seconds(1));
    }
    if (outcome) {
      return *std::move(outcome);
    }
  }
}

void GroupCommit::RunGroup() {
  std::vector<Operation> group;
  {
    const MutexLock lock(mutex_);
    if (running_since_) {
      return;
    }
    group = queue_.TakeGroup(environment_.limits.max_commit_bytes / 2);
    if (group.empty()) {
      return;
    }
    running_since_ = Clock::now();
  }

  std::vector<Finished> finished;
  finished.reserve(group.size());
  absl::Status stored = Commit(group, finished);

  // The next group starts on another thread while this one answers.
  ChangeQueue([&](OperationQueue&) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    running_since_.reset();
    last_outcome_ = std::move(stored);
  });
  for (auto& [operation, outcome] : finished) {
    operation.done(std::move(outcome));
  }
  rows_.CacheNewEntries();
}

absl::Status GroupCommit::Commit(std::span<Operation> group,
                                 std::vector<Finished>& finished) {
  // Only the running group changes the catalog, so it reads without the mutex.
  std::optional<Transaction> transaction(std::in_place,
                                         ABSL_TS_UNCHECKED_READ(catalog_),
                                         environment_, group.front().alone);
  absl::Status status = Fetch(group, *transaction);
  const bool is_too_much = storage::IsTooMuchAtOnce(status);
  if (is_too_much && group.size() > 1) {
    transaction.reset();
    status = Commit(group.first(group.size() / 2), finished);
    status.Update(Commit(group.subspan(group.size() / 2), finished));
    return status;
  }

  const size_t first = finished.size();
  const auto apply = [&](Operation operation) {
    absl::Status outcome = !status.ok() ? status : transaction->Atomically([&] {
      return operation.apply(*transaction);
    });
    finished.push_back({std::move(operation), std::move(outcome)});
  };
  for (Operation& operation : group) {
    apply(std::move(operation));
  }
  if (status.ok()) {
    if (!transaction->alone_) {
      LetWatchersJoin(*transaction, apply);
    }
    status = Store(*transaction);
  }
  if (status.ok()) {
    Publish(*transaction);
    return status;
  }
  if (store_.closed()) {
    watchers_.WakeAll();
  }
  for (Finished& failed : std::span(finished).subspan(first)) {
    failed.outcome = status;
  }
  return is_too_much || !IsRetryable(status) ? absl::OkStatus() : status;
}

absl::Status GroupCommit::Fetch(std::span<const Operation> group,
                                Transaction& transaction) {
  Prefetch prefetch{transaction.catalog_, transaction.limits(),
                    transaction.now()};
  for (const Operation& operation : group) {
    transaction.AllowFor(operation.bytes);
    if (operation.prefetch) {
      operation.prefetch(prefetch);
    }
  }
  // Of those keys, only memos can be large.
  if (absl::Status fetched =
          transaction.Fetch(store_, std::move(prefetch.keys));
      !fetched.ok()) {
    return group.size() == 1 && storage::IsTooMuchAtOnce(fetched)
               ? Error(Reason::kLimitExceeded,
                       "the run replaces or deletes over 128 MiB of memos; do "
                       "that in several runs")
               : fetched;
  }
  DQ_TRY(rows_.Fetch(prefetch.rows, transaction.limits().max_commit_bytes,
                     *transaction.rows_));
  return transaction.CountStoredRows(transaction.rows_->fetched_bytes());
}

absl::Status GroupCommit::Store(Transaction& transaction) {
  const storage::WriteBatch batch = transaction.Seal();
  // Even an answer that changes nothing is right only while the claim holds.
  return batch.changes.empty()
             ? store_.CheckClaim()
             : store_.Commit(batch, storage::Durability::kSynced);
}

void GroupCommit::LetWatchersJoin(Transaction& transaction,
                                  absl::FunctionRef<void(Operation)> join) {
  for (const auto& [name, appender] : transaction.appenders_) {
    watchers_.Invite(SourceTopic(name), transaction, join);
  }
}

void GroupCommit::Publish(Transaction& transaction) {
  if (transaction.journal_entry_) {
    rows_.Append(*std::move(transaction.journal_entry_));
  }
  {
    const MutexLock lock(catalog_mutex_);
    transaction.MoveInto(catalog_);
  }
  for (const auto& [name, source] : transaction.sources.changes()) {
    watchers_.Wake(SourceTopic(name));
  }
  for (const auto& [name, subscriber] : transaction.subscribers.changes()) {
    watchers_.Wake(SubscriptionTopic(name));
  }
}

bool GroupCommit::IsStalled() const {
  return running_since_ &&
         Clock::now() - *running_since_ > kLongestHealthyCommit;
}

absl::Status GroupCommit::CheckNotStalled() {
  const MutexLock lock(mutex_);
  return IsStalled() ? StalledCommit() : absl::OkStatus();
}

absl::Status GroupCommit::last_outcome() {
  const MutexLock lock(mutex_);
  return last_outcome_;
}

void GroupCommit::ChangeQueue(absl::FunctionRef<void(OperationQueue&)> change) {
  {
    const MutexLock lock(mutex_);
    change(queue_);
    if (!queue_.has_ready()) {
      return;
    }
  }
  changed_.NotifyAll();
  schedule_();
}

bool GroupCommit::IsLocked(const std::string& source,
                           Operation::Access access) {
  const MutexLock lock(mutex_);
  return queue_.IsLocked(source, access);
}

bool GroupCommit::IsFreeOrReserve(const std::string& source) {
  bool is_free = false;
  ChangeQueue([&](OperationQueue& queue) {
    is_free = !queue.IsLocked(source, Operation::Access::kWholeState);
    is_free ? queue.EndReservation(source) : queue.Reserve(source);
  });
  return is_free;
}

void GroupCommit::Lock(std::span<const std::string> sources) {
  ChangeQueue([&](OperationQueue& queue) { queue.Lock(sources); });
}

void GroupCommit::AllowAccessByKey(std::span<const std::string> sources) {
  rows_.EndDirectWrites();
  ChangeQueue([&](OperationQueue& queue) { queue.AllowAccessByKey(sources); });
}

void GroupCommit::Unlock(std::span<const std::string> sources) {
  rows_.EndDirectWrites();
  ChangeQueue([&](OperationQueue& queue) { queue.Unlock(sources); });
}

void GroupCommit::EndAllReservations() {
  ChangeQueue([](OperationQueue& queue) { queue.EndAllReservations(); });
}

void GroupCommit::Tick() {
  ChangeQueue([](OperationQueue& queue) { queue.Tick(); });
}

std::shared_ptr<void> GroupCommit::Watch(const std::string& subscription,
                                         Watcher watcher) {
  std::vector<std::string> topics = {SubscriptionTopic(subscription)};
  {
    const MutexLock lock(catalog_mutex_);
    const auto subscriber = catalog_.FindSubscriber(subscription);
    if (!subscriber.ok()) {
      return nullptr;
    }
    for (const std::string& source : (*subscriber)->SourceNames()) {
      topics.push_back(SourceTopic(source));
    }
  }
  return watchers_.Add(topics, std::move(watcher));
}

}  // namespace deltaq::server
