#pragma once

#include <rocksdb/status.h>

#include <atomic>
#include <mutex>
#include <string_view>

#include "absl/status/status.h"

namespace deltaq::storage {

// kDamaged, with the way out.
absl::Status DamageError(std::string_view finding);

// kDiskFull or kUnavailable, unless it is OK.
absl::Status FromFileSystem(const rocksdb::Status& status);

// As FromFileSystem, but files that are missing or make no sense are kDamaged.
absl::Status FromDatabase(const rocksdb::Status& status);

// The first failure of an open database, which takes no write after it.
// Thread-safe.
class Health {
 public:
  // Ignores OK.
  void Note(const absl::Status& status);
  absl::Status status() const;

 private:
  std::atomic<bool> failed_ = false;
  std::once_flag once_;
  absl::Status failure_;
};

}  // namespace deltaq::storage
