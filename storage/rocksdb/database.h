#pragma once

#include <rocksdb/db.h>

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/rocksdb/checked_iterator.h"
#include "storage/rocksdb/commit_count.h"
#include "storage/rocksdb/families.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb/health.h"
#include "storage/rocksdb/wal.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// One open RocksDB database. Thread-safe.
class Database {
 public:
  enum class Mode : uint8_t {
    kCreate,
    kWrite,
    // Like kWrite, but nothing is compacted until AllowCompaction.
    kWriteWithoutCompaction,
    // Changes no file.
    kRead,
    // Like kRead, but it reads a damaged log up to the damage.
    kReadDamaged,
    // Like kReadDamaged, after making a new manifest from the other files. It
    // writes to the folder.
    kRebuild,
  };

  // `folder` is the database's own, not the data folder.
  static absl::StatusOr<std::unique_ptr<Database>> Open(
      const Folder& folder, const RocksDbOptions& options, Mode mode);

  // Use Open, which also opens the files.
  explicit Database(const Folder& folder);
  ~Database();

  rocksdb::DB& db() { return *db_; }
  rocksdb::ColumnFamilyHandle* handle(Family family) {
    return handles_[family];
  }
  Health& health() { return health_; }
  WalFileSystem& wal() { return *wal_; }

  absl::StatusOr<std::vector<std::string>> ListSystems();

  // These work like Store's, on the keys that begin with `prefix`. The keys in
  // their arguments and results do not include it.
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      std::string_view prefix, std::span<const std::string> keys,
      size_t max_bytes);
  absl::StatusOr<Page> Scan(std::string_view prefix, const KeyRange& range,
                            size_t max_bytes);

  // Calls `visit` with an iterator over the range, and returns its status.
  rocksdb::Status Iterate(Family family, const KeyRange& range,
                          const std::function<void(CheckedIterator&)>& visit);

  absl::StatusOr<CommitCount> ReadCommitCount();

  // Returns the first and the last key of each table file.
  std::vector<KeyRange> TableBounds(Family family);

  // A failure of any of the next three calls goes to health().

  // Starts moving the write buffers into table files, and begins a new log.
  void BeginFlush();
  // Waits for the oldest flush that is under way, if there is one.
  void AwaitFlush();
  // While compaction is off, writes do not wait for it. Not thread-safe.
  void AllowCompaction(bool allow);

 private:
  // Sets the values of the keys whose indexes `order` lists, in rising order of
  // key. Adds their sizes to `bytes`, which all readers of one Get share.
  absl::Status GetInOrder(rocksdb::ReadOptions options, std::string_view prefix,
                          std::span<const std::string> keys,
                          std::span<const size_t> order,
                          std::span<std::optional<std::string>> values,
                          std::atomic<size_t>& bytes);

  Health health_;
  const std::shared_ptr<WalFileSystem> wal_;
  const std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> handles_;
  bool compacts_ = true;
};

}  // namespace deltaq::storage
