#pragma once

#include <rocksdb/status.h>

#include <atomic>
#include <mutex>
#include <string_view>

#include "absl/status/status.h"

namespace deltaq::storage {

// Returns kDamaged, with a message that also says how to recover.
absl::Status DamageError(std::string_view finding);

// Converts a file operation's status. An error is kDiskFull or kUnavailable.
absl::Status FromFileSystem(const rocksdb::Status& status);

// Like FromFileSystem, except that a missing or corrupt file is kDamaged.
absl::Status FromDatabase(const rocksdb::Status& status);

// Remembers the first failure of an open database, which accepts no write after
// it. Thread-safe.
class Health {
 public:
  // Keeps `status` if it is the first error.
  void Record(const absl::Status& status);
  absl::Status status() const;

 private:
  std::atomic<bool> failed_ = false;
  std::once_flag once_;
  absl::Status failure_;
};

}  // namespace deltaq::storage
