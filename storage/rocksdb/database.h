#pragma once

#include <rocksdb/db.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "storage/rocksdb/checked_iterator.h"
#include "storage/rocksdb/families.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb/health.h"
#include "storage/rocksdb/tally.h"
#include "storage/rocksdb/wal.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// One open RocksDB database. Thread-safe.
class Database {
 public:
  enum class Mode : uint8_t {
    kCreate,
    kWrite,
    // As kWrite, until AllowCompaction.
    kWriteWithoutCompaction,
    // Changes no file.
    kRead,
    // As kRead, with the log as far as its first damage.
    kReadDamaged,
    // As kReadDamaged, after making a new manifest from the other files.
    kRebuild,
  };

  // `folder` is the database's own, not the data folder.
  static absl::StatusOr<std::unique_ptr<Database>> Open(
      const Folder& folder, const RocksDbOptions& options, Mode mode);

  // Only Open makes one that can be used.
  explicit Database(const Folder& folder);
  ~Database();

  rocksdb::DB& db() { return *db_; }
  rocksdb::ColumnFamilyHandle* handle(Family family) {
    return handles_[family];
  }
  Health& health() { return health_; }
  WalFileSystem& wal() { return *wal_; }

  absl::StatusOr<std::vector<std::string>> ListSystems();

  // As in Store, among the keys behind `prefix`.
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      std::string_view prefix, std::span<const std::string> keys);
  absl::StatusOr<Page> Scan(std::string_view prefix, const KeyRange& range,
                            size_t max_bytes);

  // Shows `visit` an iterator that never leaves the range.
  rocksdb::Status Iterate(Family family, const KeyRange& range,
                          const std::function<void(CheckedIterator&)>& visit);

  absl::StatusOr<Tally> ReadTally();

  // The first and the last key of each table file.
  std::vector<KeyRange> TableBounds(Family family);

  // Moves the write buffers into table files, which ends the present log.
  // Failures of these three go to health().
  void BeginFlush();
  // Waits for the oldest flush that is under way, if there is one.
  void AwaitFlush();
  // One call at a time. While compaction is off, writes do not wait for it.
  void AllowCompaction(bool allow);

 private:
  // Sets the values of the keys whose indexes `order` lists, in rising order of
  // key.
  absl::Status GetInOrder(rocksdb::ReadOptions options, std::string_view prefix,
                          std::span<const std::string> keys,
                          std::span<const size_t> order,
                          std::span<std::optional<std::string>> values);

  Health health_;
  const std::shared_ptr<WalFileSystem> wal_;
  const std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> handles_;
  bool compacts_ = true;
};

}  // namespace deltaq::storage
