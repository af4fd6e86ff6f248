#pragma once

// How the store knows that it has every commit. RocksDB itself opens without
// complaint when a log or the manifest has lost its tail, or a log is gone.
//
// Commits are numbered from 1, and each merges its number into the tally. One
// that is lost from the middle leaves the count below the highest number. Those
// lost from the end leave the highest number below the high-water mark, which
// is kept outside the database.

#include <rocksdb/merge_operator.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/rocksdb/folder.h"

namespace deltaq::storage {

struct Tally {
  // What does not parse counts no commit.
  static Tally Parse(std::string_view bytes);
  std::string Serialize() const;

  uint64_t count = 0;
  uint64_t highest = 0;
};

std::shared_ptr<rocksdb::MergeOperator> NewTallyOperator();

// kDamaged unless the tally has every commit up to the data folder's mark.
absl::Status CheckTally(const Tally& tally, const Folder& folder);

// The number of the latest commit that is known to be durable.
class HighWaterMark {
 public:
  static absl::Status Create(const Folder& folder, uint64_t commit);
  static absl::StatusOr<std::unique_ptr<HighWaterMark>> Open(
      const Folder& folder);

  explicit HighWaterMark(std::unique_ptr<rocksdb::FSRandomRWFile> file);

  // Survives the process at once, and a power cut after the next Sync. Calls
  // come one at a time.
  absl::Status Raise(uint64_t commit);
  // Does nothing unless the mark was raised. May run beside Raise.
  absl::Status Sync();

 private:
  const std::unique_ptr<rocksdb::FSRandomRWFile> file_;
  std::atomic<bool> raised_ = false;
};

}  // namespace deltaq::storage
