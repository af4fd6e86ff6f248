// The commit path from start to end: an operation is queued, joins a group, has
// its keys prefetched, is applied, stored and published, and gets its answer.

#include "server/commit/group_commit.h"

#include <algorithm>
#include <optional>

#include "base/check.h"

namespace deltaq::server {
namespace {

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
    waiting_.push_back(std::move(operation));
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
  Submit(std::move(operation));
  // A blocked caller runs groups too. Otherwise all threads could be blocked
  // here, with none left for the scheduled groups.
  for (;; RunGroup()) {
    const MutexLock lock(mutex_);
    while (!outcome && (running_ || waiting_.empty())) {
      changed_.Wait(mutex_);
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
    if (running_) {
      return;
    }
    group = TakeGroup();
    if (group.empty()) {
      return;
    }
    running_ = true;
  }

  std::vector<absl::Status> outcomes = Commit(group);

  bool more = false;
  {
    const MutexLock lock(mutex_);
    running_ = false;
    more = !waiting_.empty();
  }
  // The next group starts on another thread while this one answers.
  if (more) {
    changed_.NotifyAll();
    schedule_();
  }
  for (size_t i = 0; i < group.size(); ++i) {
    group[i].done(std::move(outcomes[i]));
  }
  rows_.CacheNewEntries();
}

std::vector<Operation> GroupCommit::TakeGroup() {
  std::vector<Operation> group;
  for (; !waiting_.empty(); waiting_.pop_front()) {
    Operation& next = waiting_.front();
    if (!group.empty() && (next.alone || group.back().alone)) {
      break;
    }
    bool must_wait = false;
    for (const std::string& source : next.sources) {
      must_wait = must_wait || locked_.contains(source);
    }
    if (must_wait) {
      waiting_for_lock_.push_back(std::move(next));
      continue;
    }
    if (next.locks) {
      locked_.insert(next.sources.begin(), next.sources.end());
    }
    group.push_back(std::move(next));
  }
  return group;
}

std::vector<absl::Status> GroupCommit::Commit(std::vector<Operation>& group) {
  // Only the running group changes the catalog, so it reads without the mutex.
  const Catalog& catalog = ABSL_TS_UNCHECKED_READ(catalog_);
  Prefetch prefetch{catalog, environment_.limits, environment_.now()};
  for (const Operation& operation : group) {
    if (operation.prefetch) {
      operation.prefetch(prefetch);
    }
  }
  Transaction transaction(catalog, prefetch.limits, prefetch.now,
                          group.front().alone);
  absl::Status status = transaction.Fetch(store_, std::move(prefetch.keys));

  if (status.ok()) {
    status = rows_.Fetch(prefetch.rows, *transaction.rows_);
  }
  std::vector<absl::Status> outcomes;
  if (status.ok()) {
    const auto apply = [&](const Operation& operation) {
      outcomes.push_back(
          transaction.Atomically([&] { return operation.apply(transaction); }));
    };
    std::ranges::for_each(group, apply);
    if (!group.front().alone) {
      LetWatchersJoin(transaction, [&](Operation operation) {
        apply(group.emplace_back(std::move(operation)));
      });
    }
    const storage::WriteBatch batch = transaction.Seal();
    // Even an answer that changes nothing is right only while the claim holds.
    status = batch.changes.empty()
                 ? store_.CheckClaim()
                 : store_.Commit(batch, storage::Durability::kSynced);
  }
  if (status.ok()) {
    Publish(transaction);
    return outcomes;
  }
  if (store_.closed()) {
    watchers_.WakeAll();
  }
  outcomes.assign(group.size(), status);
  return outcomes;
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

bool GroupCommit::IsLocked(const std::string& source) {
  const MutexLock lock(mutex_);
  return locked_.contains(source);
}

void GroupCommit::Unlock(std::span<const std::string> sources) {
  rows_.EndDirectWrites();
  {
    const MutexLock lock(mutex_);
    for (const std::string& source : sources) {
      const bool was_locked = locked_.erase(source) == 1;
      DQ_CHECK(was_locked, "only the holder of a DataSource's lock frees it");
    }
    if (waiting_for_lock_.empty()) {
      return;
    }
    waiting_.insert(waiting_.begin(),
                    std::make_move_iterator(waiting_for_lock_.begin()),
                    std::make_move_iterator(waiting_for_lock_.end()));
    waiting_for_lock_.clear();
  }
  changed_.NotifyAll();
  schedule_();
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
