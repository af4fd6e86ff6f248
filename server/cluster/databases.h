#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "base/mutex.h"
#include "server/cluster/database.h"

namespace deltaq::server {

// The databases of a cluster. Each of them lists them all, so a server that
// reaches one finds the others. Thread-safe. A Database lasts as long as this.
//
// Every source system is created in the first database, and each database
// remembers where a system went from there. So the first knows every name, and
// yet a system is served without it.
class Databases {
 public:
  // `store` has one URL, or several with spaces between them. One URL may name
  // an empty database, which begins a new cluster. Of several, at least one
  // must answer. Blocks.
  static absl::StatusOr<std::unique_ptr<Databases>> Open(std::string_view store,
                                                         size_t max_systems);
  // Use Open.
  Databases(std::vector<std::string> urls, size_t max_systems)
      : urls_(std::move(urls)), max_systems_(max_systems) {}
  ~Databases() { Leave(); }

  // Takes a lease under `address` in every database, also in those that are
  // added or come back later. Fails if none grants one. Blocks.
  // REQUIRES: it is called at most once.
  absl::Status Join(const std::string& address);
  // Gives up every lease. Blocks.
  void Leave();

  // Returns false if the cluster had the database already. Blocks.
  absl::StatusOr<bool> Add(const std::string& name, const std::string& url);

  // Returns the databases, ordered by name.
  std::vector<Database*> all() const;
  // Returns the list that every database should hold.
  std::vector<storage::DatabaseEntry> entries() const;
  // Returns null if this server knows of no such database.
  Database* Named(std::string_view name) const;
  // Also finds one that another server has just added. Blocks.
  absl::StatusOr<Database*> Find(const std::string& name) const;
  // Returns the live servers and the owners, of all databases together.
  // REQUIRES: Join has succeeded.
  storage::Roster MergeRosters() const;

  // Returns the database that holds the system, going by the latest rosters.
  // For an unknown system, that is the first. REQUIRES: Join has succeeded.
  Database& Locate(std::string_view system) const;

 private:
  absl::Status OpenUrls();
  absl::Status AwaitAnyLease();
  void Learn(const storage::Roster& roster);
  void Insert(const std::string& url, storage::Postgres access)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void StartThreads(Database& database) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Assignments OwnersOutside(const std::string& name) const;
  // Returns the entry that the first database lists under `name` just now, or
  // one with the id 0.
  absl::StatusOr<storage::DatabaseEntry> ReadEntry(std::string_view name) const;

  const std::vector<std::string> urls_;
  const size_t max_systems_;
  // Open sets it.
  uint64_t cluster_ = 0;

  mutable Mutex mutex_;
  // Empty until Join.
  std::string address_ ABSL_GUARDED_BY(mutex_);
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, storage::DatabaseEntry> entries_
      ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::unique_ptr<Database>, std::less<>> databases_
      ABSL_GUARDED_BY(mutex_);
  std::vector<std::jthread> upkeep_threads_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
