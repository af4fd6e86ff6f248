#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/commit/transaction.h"

namespace deltaq::server {

// One change of a source system.
struct Operation {
  // Names the keys that `apply` will get or put. Optional.
  std::function<void(Prefetch&)> prefetch;
  // If this fails, all that it did to the transaction is undone.
  std::function<absl::Status(Transaction&)> apply;
  // Is called after the commit, with the commit's error or else `apply`'s.
  std::function<void(absl::Status)> done;

  // What the operation needs of its DataSources, and waits for.
  enum class Access : uint8_t {
    // The rows that it prefetches. It goes on while a large LUW is applied.
    kKeys,
    // Their states with every row applied, so it waits for any lock.
    kWholeState,
    // The same, and it locks them, whatever its outcome, until
    // GroupCommit::Unlock.
    kLock,
  };
  std::vector<std::string> sources;
  Access access = Access::kWholeState;
  // If false, it fails with Postponed in place of waiting for a lock.
  bool waits = true;
  // The size of the records that it brings.
  size_t bytes = 0;
  // It shares its commit with no other operation. So the store and
  // Transaction::committed() are up to date, and `apply` may read them.
  bool alone = false;
  // Optional. It names the operation for OperationQueue::Withdraw.
  const void* owner = nullptr;
};

inline absl::Status Postponed() {
  return Error(Reason::kOverloaded, "a large LUW has locked a DataSource");
}

}  // namespace deltaq::server
