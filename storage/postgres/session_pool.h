#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "storage/postgres/store_session.h"

namespace deltaq::storage::postgres {

// A pool of sessions on whichever host is the primary. Thread-safe.
//
// Calls have no timeout, since a standby can be away. Instead, whenever the
// server has been silent for some seconds, a second session asks the primary
// what the first is doing. So a call fails within seconds if its connection is
// stuck, or its host has frozen, vanished or stopped being the primary.
class SessionPool {
 public:
  // REQUIRES: the URL has passed CheckUrl.
  explicit SessionPool(std::string url) : url_(std::move(url)) {}

  // As in StoreSession. They fail with kOverloaded if no session becomes free.
  TransactionResult Run(std::span<const Statement> statements);
  absl::StatusOr<pq::Result> Query(const Statement& statement);

  // Opens a session that is the caller's alone. It must not outlive the pool.
  absl::StatusOr<std::unique_ptr<StoreSession>> Connect();

  // From now on, a call fails after some seconds of silence. This lets a server
  // stop while a commit waits for a standby.
  void BeginShutdown() { shutting_down_ = true; }

 private:
  absl::StatusOr<std::unique_ptr<StoreSession>> Borrow();
  // `session` is null if the borrower could not connect.
  void GiveBack(std::unique_ptr<StoreSession> session);
  bool KeepWaiting(StoreSession::Silence& silence);

  const std::string url_;
  std::atomic<bool> shutting_down_ = false;

  Mutex mutex_;
  Condition given_back_;
  std::vector<std::unique_ptr<StoreSession>> idle_ ABSL_GUARDED_BY(mutex_);
  size_t borrowed_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace deltaq::storage::postgres
