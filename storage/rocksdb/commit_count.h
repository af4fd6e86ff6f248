#pragma once

// How the store knows that it has every commit. RocksDB itself opens without
// complaint when a log or the manifest has lost its tail, or a log is gone.
//
// Commits are numbered from 1, and each merges its number into the commit
// count. One that is lost from the middle leaves the count below the highest
// number. Those lost from the end leave the highest number below the high-water
// mark, which is kept outside the database.

#include <rocksdb/merge_operator.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/rocksdb/folder.h"

namespace deltaq::storage {

struct CommitCount {
  // Returns a count of zero if the bytes are malformed.
  static CommitCount Parse(std::string_view bytes);
  std::string Serialize() const;

  uint64_t count = 0;
  uint64_t highest = 0;
};

std::shared_ptr<rocksdb::MergeOperator> NewCommitCountOperator();

// Fails with kDamaged if any commit up to the data folder's mark is missing.
absl::Status CheckCommitCount(const CommitCount& commits, const Folder& folder);

// A file that holds the number of the latest commit that is known to be
// durable.
class HighWaterMark {
 public:
  static absl::Status Create(const Folder& folder, uint64_t commit);
  static absl::StatusOr<std::unique_ptr<HighWaterMark>> Open(
      const Folder& folder);

  explicit HighWaterMark(std::unique_ptr<rocksdb::FSRandomRWFile> file);

  // The new mark survives a crash of the process at once, and a power cut after
  // the next Sync. REQUIRES: no other call of Raise is under way.
  absl::Status Raise(uint64_t commit);
  // Does nothing unless the mark was raised. It may overlap with Raise.
  absl::Status Sync();

 private:
  const std::unique_ptr<rocksdb::FSRandomRWFile> file_;
  std::atomic<bool> raised_ = false;
};

}  // namespace deltaq::storage
