#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/postgres/connection.h"

namespace deltaq::storage::postgres {

// A pool of connections to whichever host is the primary. Thread-safe.
//
// A call takes as long as it needs, since a purge can be large and a standby
// can be away. But whenever it has been silent for some seconds, a second
// connection asks the primary whether it still runs the call's session. So a
// host that has frozen, vanished or been deposed costs seconds.
class Database {
 public:
  // The URL has passed CheckUrl.
  explicit Database(std::string url) : url_(std::move(url)) {}

  Transaction Run(std::span<const Statement> statements);
  absl::StatusOr<Rows> Query(const Statement& statement);

  // A connection outside the pool, which must not outlive the Database.
  absl::StatusOr<std::unique_ptr<Connection>> Connect();

  // From now on, silence ends a call. Lets a server stop while a commit waits.
  void LosePatience() { patient_ = false; }

 private:
  absl::StatusOr<std::unique_ptr<Connection>> Borrow();
  // Null if the borrower could not connect.
  void GiveBack(std::unique_ptr<Connection> connection);
  bool KeepWaiting(const std::string& session);

  const std::string url_;
  std::atomic<bool> patient_ = true;

  std::mutex mutex_;
  std::condition_variable given_back_;
  std::vector<std::unique_ptr<Connection>> idle_;
  size_t borrowed_ = 0;
};

}  // namespace deltaq::storage::postgres
