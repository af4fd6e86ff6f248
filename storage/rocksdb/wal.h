#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "base/mutex.h"
#include "storage/rocksdb/health.h"

namespace deltaq::storage {

// The file system that RocksDB is given. It treats write-ahead logs specially:
//
// - Small commits overwrite zeros that were written ahead of them, because a
//   sync that does not grow the file has no metadata to write. Readers see a
//   log only up to where those zeros, or a write torn into them, begin.
// - A log is synced before the next one is begun, so that a power cut can take
//   commits only from the end.
// - A failure to create, write or sync a log goes to `health` and stops all
//   further writes. RocksDB is not told: Debian builds it with assertions,
//   which then fail when a thread touches the log, or when the database is
//   closed.
class WalFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  WalFileSystem(const std::shared_ptr<rocksdb::FileSystem>& base,
                Health& health);

  // Makes all that has been logged durable. Writes may go on meanwhile.
  absl::Status SyncLog();
  // Returns the size of the log that is being written.
  uint64_t log_bytes() const;

  const char* Name() const override { return "deltaq.Wal"; }
  rocksdb::IOStatus NewWritableFile(
      const std::string& path, const rocksdb::FileOptions& options,
      std::unique_ptr<rocksdb::FSWritableFile>* file,
      rocksdb::IODebugContext* debug) override;
  rocksdb::IOStatus NewSequentialFile(
      const std::string& path, const rocksdb::FileOptions& options,
      std::unique_ptr<rocksdb::FSSequentialFile>* file,
      rocksdb::IODebugContext* debug) override;
  // For the log that is being written, the size excludes the zeros ahead.
  rocksdb::IOStatus GetFileSize(const std::string& path,
                                const rocksdb::IOOptions& options,
                                uint64_t* size,
                                rocksdb::IODebugContext* debug) override;

 private:
  class Log;
  class Writer;

  std::shared_ptr<Log> current() const;

  Health& health_;
  mutable Mutex mutex_;
  std::shared_ptr<Log> current_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::storage
