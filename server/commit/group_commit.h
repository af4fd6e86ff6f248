#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "server/commit/operation.h"
#include "server/commit/watchers.h"

namespace deltaq::server {

// The only way in which a source system changes. It takes all operations that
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
  absl::Status Run(Operation operation);
  // Commits the waiting operations, unless another thread is committing.
  void RunGroup();

  // Neither blocks.
  bool IsLocked(const std::string& source);
  void Unlock(std::span<const std::string> sources);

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
  std::vector<Operation> TakeGroup() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns each operation's outcome. Watchers may add theirs to the group.
  std::vector<absl::Status> Commit(std::vector<Operation>& group);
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
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Operation> waiting_ ABSL_GUARDED_BY(mutex_);
  std::set<std::string> locked_ ABSL_GUARDED_BY(mutex_);
  std::vector<Operation> waiting_for_lock_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
