#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace deltaq::server {

class Transaction;

// One change of a source system.
struct Operation {
  // Names the keys that `apply` will look at. Optional.
  std::function<void(Transaction&)> want;
  // Leaves the transaction unchanged if it fails.
  std::function<absl::Status(Transaction&)> apply;
  // After the commit, with the commit's error or else `apply`'s.
  std::function<void(absl::Status)> done;

  // It waits until none of these DataSources is locked.
  std::vector<std::string> sources;
  // It locks them, whatever its outcome, until Writer::Unlock.
  bool locks = false;
  // It shares its commit with no other, and so may read the store.
  bool alone = false;
};

// Merges whatever is waiting into one commit at a time. It has no thread: a
// caller who finds it idle runs the next group, which spares a lone push a hop.
class Writer {
 public:
  // Runs a group, and returns each operation's outcome.
  using Commit = std::function<std::vector<absl::Status>(std::span<Operation>)>;

  // `schedule` arranges for a later call of RunGroup.
  Writer(Commit commit, std::function<void()> schedule);

  // May block for one commit.
  void Submit(Operation operation);
  // Blocks until the operation is done, and returns what `done` would get.
  absl::Status Run(Operation operation);

  void RunGroup();

  bool IsLocked(const std::string& source);
  // Never blocks.
  void Unlock(std::span<const std::string> sources);

 private:
  std::vector<Operation> TakeGroup();

  const Commit commit_;
  const std::function<void()> schedule_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool running_ = false;
  std::deque<Operation> waiting_;
  std::set<std::string> locked_;
  // Those that wait for a lock.
  std::vector<Operation> parked_;
};

}  // namespace deltaq::server
