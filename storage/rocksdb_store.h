#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/claimed_store.h"
#include "storage/store.h"

namespace rocksdb {
class FileSystem;
}

namespace deltaq::storage {

struct RocksDbOptions {
  std::filesystem::path directory;
  // Space is kFull once the disk has less than this free, and kLow under twice
  // as much.
  uint64_t reserve_bytes = uint64_t{512} << 20;
  // Space is also kFull once the store's files take this much, and kLow from
  // four fifths of it.
  std::optional<uint64_t> max_bytes;
  // The memory that the write buffers and the read cache share.
  uint64_t memory_bytes = uint64_t{256} << 20;
  // Receives warnings for the operator, a line at a time, on any thread.
  std::function<void(std::string_view)> warn;
  // If this is null, the store uses the operating system's.
  std::shared_ptr<rocksdb::FileSystem> file_system;
};

// The embedded store: one folder, which one process has open at a time.
class RocksDbStore : public Store {
 public:
  // Creates the store if the folder is absent or empty. Fails with kDamaged if
  // anything committed is missing, or if a salvage was left unfinished.
  static absl::StatusOr<std::unique_ptr<RocksDbStore>> Open(
      const RocksDbOptions& options);

  // Opens an existing store without changing it, not even its format version.
  // The result rejects every commit, and keeps servers out while it exists.
  static absl::StatusOr<std::unique_ptr<Store>> OpenForReading(
      const RocksDbOptions& options);

  // Rebuilds a damaged store from whatever can still be read, then calls
  // `cut_off_subscriptions`, so that no consumer continues past lost records.
  // Until that has succeeded Open refuses the store, and Salvage can be run
  // again. Returns the folder that keeps the files as they were.
  static absl::StatusOr<std::filesystem::path> Salvage(
      const RocksDbOptions& options,
      const std::function<absl::Status(Store&)>& cut_off_subscriptions);

  // Copies the store as of one moment, while commits go on, into a folder that
  // does not exist yet. The folder appears only after the copy has passed
  // its own checksums and `check`. It shares no file with the store, and is
  // itself a store that Open accepts.
  virtual absl::Status Backup(const std::filesystem::path& directory,
                              const SystemCheck& check) = 0;
};

}  // namespace deltaq::storage
