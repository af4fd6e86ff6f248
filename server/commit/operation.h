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

  // The operation waits until none of these DataSources is locked.
  std::vector<std::string> sources;
  // It locks them, whatever its outcome, until GroupCommit::Unlock.
  bool locks = false;
  // It shares its commit with no other operation. So the store and
  // Transaction::committed() are up to date, and `apply` may read them.
  bool alone = false;
};

}  // namespace deltaq::server
