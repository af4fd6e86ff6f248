#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/session.h"
#include "storage/rocksdb/space_gauge.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// Claims, over one session after another. Any failure to write ends the session
// and voids every claim. The next claim opens a new session, and what that
// finds on disk settles each commit whose outcome was unknown.
class EmbeddedStore final : public RocksDbStore {
 public:
  // The folder holds a store.
  static absl::StatusOr<std::unique_ptr<EmbeddedStore>> OpenLocked(
      const RocksDbOptions& options, FolderLock lock);

  EmbeddedStore(RocksDbOptions options, FolderLock lock);

  // Makes every commit durable, unless the session has failed.
  absl::Status Sync();

  absl::StatusOr<std::vector<std::string>> ListSystems() override;
  absl::StatusOr<Claim> ClaimSystem(const std::string& system) override;
  absl::Status CheckClaim(const Claim& claim) override;
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const Claim& claim, std::span<const std::string> keys) override;
  absl::StatusOr<Page> Scan(const Claim& claim, const KeyRange& range,
                            size_t max_bytes) override;
  CommitResult Commit(const Claim& claim, const WriteBatch& batch,
                      Durability durability) override;
  Space space() const override;
  absl::Status Backup(const std::filesystem::path& directory,
                      const SystemCheck& check) override;

 private:
  using SessionLock = std::shared_lock<std::shared_mutex>;

  // Holds a session that was healthy just now, opening one if need be.
  absl::StatusOr<SessionLock> HoldSession();
  // Needs `session_mutex_` alone.
  absl::Status Reopen();
  // These need `session_mutex_`.
  absl::Status SessionHealth();
  absl::Status Check(const Claim& claim);
  absl::Status Register(const std::string& system);

  const RocksDbOptions options_;
  const Folder folder_;
  const FolderLock lock_;
  SpaceGauge gauge_;

  std::shared_mutex session_mutex_;
  // Null while the database cannot be opened, for the reason below.
  std::unique_ptr<Session> session_;
  absl::Status open_failure_;
  std::chrono::steady_clock::time_point next_open_;

  std::mutex claims_mutex_;
  std::map<std::string, uint64_t> tokens_;
  uint64_t last_token_ = 0;
};

}  // namespace deltaq::storage
