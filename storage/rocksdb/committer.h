#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "storage/rocksdb/database.h"
#include "storage/rocksdb/tally.h"
#include "storage/store.h"

namespace deltaq::storage {

// Numbers commits, writes them one at a time, and lets those that wait for the
// disk share a sync. Thread-safe.
class Committer {
 public:
  // The database holds `commits`, all durable, and outlives this.
  Committer(Database& database, std::unique_ptr<HighWaterMark> mark,
            uint64_t commits);

  // Puts `prefix` before each key. No other commit comes between a successful
  // `admit` and the write; its error rejects the batch.
  CommitResult Commit(std::string_view prefix, const WriteBatch& batch,
                      Durability durability,
                      const std::function<absl::Status()>& admit);

  // Makes durable every commit that has been admitted.
  absl::Status Sync();
  void SyncMark();

  // Runs `work` between two commits.
  void Pause(const std::function<void()>& work);
  // Moves the write buffers into table files.
  void Flush();

  uint64_t commits() const { return written_; }

 private:
  // Incomplete while RocksDB has stopped writes. Needs `write_mutex_`.
  rocksdb::Status Write(rocksdb::WriteBatch& batch);
  absl::Status SyncThrough(uint64_t commit);

  Database& database_;
  const std::unique_ptr<HighWaterMark> mark_;

  std::mutex write_mutex_;
  std::atomic<uint64_t> written_;
  size_t range_deletions_ = 0;

  std::mutex sync_mutex_;
  uint64_t synced_;
};

}  // namespace deltaq::storage
