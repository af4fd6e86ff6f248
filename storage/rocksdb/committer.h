#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "base/mutex.h"
#include "storage/rocksdb/commit_count.h"
#include "storage/rocksdb/database.h"
#include "storage/store.h"

namespace deltaq::storage {

// Numbers commits, writes them one at a time, and lets those that wait for the
// disk share a sync. Thread-safe.
class Committer {
 public:
  // REQUIRES: the database holds that many commits, all of them durable, and
  // outlives the committer.
  Committer(Database& database, std::unique_ptr<HighWaterMark> mark,
            uint64_t commits);

  // Puts `prefix` before each key. No other commit comes between a successful
  // `admit` and the write; its error rejects the batch.
  CommitResult Commit(std::string_view prefix, const WriteBatch& batch,
                      Durability durability,
                      const std::function<absl::Status()>& admit);

  // Makes durable every commit that has been admitted.
  absl::Status Sync();
  // Makes the high-water mark durable. A failure goes to the database's health.
  void SyncMark();

  // Runs `work` between two commits.
  void Pause(const std::function<void()>& work);
  // Moves the write buffers into table files.
  void Flush();

  // Returns the number of the latest commit.
  uint64_t commits() const { return written_; }

 private:
  // Returns the latest commit's number after the write, or nullopt if RocksDB
  // has stalled writes. An error is `admit`'s; a failed write goes to the
  // database's health.
  absl::StatusOr<std::optional<uint64_t>> TryWrite(
      rocksdb::WriteBatch& batch, size_t range_deletions,
      const std::function<absl::Status()>& admit);
  // Adds the next commit's number to the batch, and writes it.
  rocksdb::Status Write(rocksdb::WriteBatch& batch)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(write_mutex_);
  absl::Status SyncThrough(uint64_t commit);

  Database& database_;
  const std::unique_ptr<HighWaterMark> mark_;

  Mutex write_mutex_;
  // Changes only under `write_mutex_`, and can be read without it.
  std::atomic<uint64_t> written_;
  size_t range_deletions_ ABSL_GUARDED_BY(write_mutex_) = 0;

  Mutex sync_mutex_;
  uint64_t synced_ ABSL_GUARDED_BY(sync_mutex_);
};

}  // namespace deltaq::storage
