#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "base/mutex.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/running_database.h"
#include "storage/rocksdb/space_gauge.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// Implements RocksDbStore: it keeps the claims, and reopens the database after
// a failure. Any failure to write voids every claim. The next claim opens the
// database again, and what is then on disk settles each commit whose outcome
// was unknown.
class EmbeddedStore final : public RocksDbStore {
 public:
  // REQUIRES: the data folder holds a store, and `lock` is its lock.
  static absl::StatusOr<std::unique_ptr<EmbeddedStore>> OpenLocked(
      const RocksDbOptions& options, FolderLock lock);

  EmbeddedStore(RocksDbOptions options, FolderLock lock);

  // Makes every commit durable, unless the database has failed.
  absl::Status Sync();

  absl::StatusOr<std::vector<std::string>> ListSystems() override;
  absl::StatusOr<Claim> ClaimSystem(const std::string& system) override;
  absl::Status CheckClaim(const Claim& claim) override;
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const Claim& claim, std::span<const std::string> keys,
      size_t max_bytes) override;
  absl::StatusOr<Page> Scan(const Claim& claim, const KeyRange& range,
                            size_t max_bytes) override;
  CommitResult Commit(const Claim& claim, const WriteBatch& batch,
                      Durability durability) override;
  Space space() const override;
  absl::Status Backup(const std::filesystem::path& directory,
                      const SystemCheck& check) override;

 private:
  // Returns the failure if the database is damaged or cannot be opened.
  absl::Status ReopenIfFailed() ABSL_LOCKS_EXCLUDED(running_mutex_);
  absl::Status Reopen() ABSL_EXCLUSIVE_LOCKS_REQUIRED(running_mutex_);
  absl::Status DatabaseHealth() ABSL_SHARED_LOCKS_REQUIRED(running_mutex_);
  // Fails with kNotOwner if the claim is void.
  absl::Status Check(const Claim& claim)
      ABSL_SHARED_LOCKS_REQUIRED(running_mutex_);
  // Adds the source system to those that ListSystems returns.
  absl::Status Register(const std::string& system)
      ABSL_SHARED_LOCKS_REQUIRED(running_mutex_);

  const RocksDbOptions options_;
  const Folder folder_;
  const FolderLock lock_;
  SpaceGauge gauge_;

  // Each call holds this as a reader, and reopening holds it alone.
  SharedMutex running_mutex_;
  // Null while the database cannot be opened. `open_failure_` then says why.
  std::unique_ptr<RunningDatabase> running_ ABSL_GUARDED_BY(running_mutex_);
  absl::Status open_failure_ ABSL_GUARDED_BY(running_mutex_);
  std::chrono::steady_clock::time_point next_open_
      ABSL_GUARDED_BY(running_mutex_);

  Mutex claims_mutex_;
  std::map<std::string, uint64_t> tokens_ ABSL_GUARDED_BY(claims_mutex_);
  uint64_t last_token_ ABSL_GUARDED_BY(claims_mutex_) = 0;
};

}  // namespace deltaq::storage
