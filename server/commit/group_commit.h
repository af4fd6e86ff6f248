#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "server/commit/operation_queue.h"
#include "server/commit/watchers.h"

namespace deltaq::server {

// The only way in which a source system changes. It takes the operations that
// are waiting, stores them in one synced commit, and then updates the catalog.
// It has no thread: a caller who finds it idle runs the next group, which saves
// a lone push the hand-over to another thread. Thread-safe.
class GroupCommit {
 public:
  // `schedule` must arrange for a later call of RunGroup. The environment,
  // the store and the rows must outlive this.
  GroupCommit(const Environment& environment, storage::ClaimedStore& store,
              RowStore& rows, Catalog catalog, std::function<void()> schedule);

  // Queues the operation. May block for one commit.
  void Submit(Operation operation);
  // Blocks until the operation is done, and returns what `done` would get.
  // Behind a stalled commit it gives up, since other source systems need the
  // thread.
  absl::Status Run(Operation operation);
  // Commits the waiting operations, unless another thread is committing.
  void RunGroup();

  // Returns a retryable error while a commit has been running for seconds.
  absl::Status CheckNotStalled();
  // The store's answer to the latest group.
  absl::Status last_outcome();

  // These are OperationQueue's. None blocks.
  bool IsLocked(const std::string& source,
                Operation::Access access = Operation::Access::kWholeState);
  void Lock(std::span<const std::string> sources);
  void AllowAccessByKey(std::span<const std::string> sources);
  void Unlock(std::span<const std::string> sources);
  void EndAllReservations();
  void Tick();
  // Returns true if the DataSource is not locked. Otherwise it reserves it for
  // the caller's next try.
  bool IsFreeOrReserve(const std::string& source);

  // Returns `read(catalog)`. Commits wait meanwhile, so `read` must be brief.
  template <typename Read>
  auto ReadCatalog(Read read) {
    const MutexLock lock(catalog_mutex_);
    return read(std::as_const(catalog_));
  }

  // Watches for the next commit that changes the subscription or one of its
  // DataSources. Dropping the result ends the watch.
  std::shared_ptr<void> Watch(const std::string& subscription, Watcher watcher);
  void WakeAllWatchers() { watchers_.WakeAll(); }

 private:
  using Clock = std::chrono::steady_clock;
  struct Finished {
    Operation operation;
    absl::Status outcome;
  };

  // Runs `change`, and then whatever it has made ready.
  void ChangeQueue(absl::FunctionRef<void(OperationQueue&)> change);
  bool IsStalled() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Commits the group, in parts if it is too much at once, and returns the
  // store's answer. Watchers may add their operations to `finished`.
  absl::Status Commit(std::span<Operation> group,
                      std::vector<Finished>& finished);
  absl::Status Fetch(std::span<const Operation> group,
                     Transaction& transaction);
  absl::Status Store(Transaction& transaction);
  void LetWatchersJoin(Transaction& transaction,
                       absl::FunctionRef<void(Operation)> join);
  void Publish(Transaction& transaction);

  const Environment& environment_;
  storage::ClaimedStore& store_;
  RowStore& rows_;
  const std::function<void()> schedule_;
  Watchers watchers_;

  Mutex catalog_mutex_;
  Catalog catalog_ ABSL_GUARDED_BY(catalog_mutex_);

  Mutex mutex_;
  Condition changed_;
  // Is set while a group runs.
  std::optional<Clock::time_point> running_since_ ABSL_GUARDED_BY(mutex_);
  absl::Status last_outcome_ ABSL_GUARDED_BY(mutex_);
  OperationQueue queue_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
