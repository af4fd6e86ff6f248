#pragma once

// What a data folder holds. Files of other names are left alone.

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

inline constexpr std::string_view kDatabaseFolder = "rocksdb";
inline constexpr std::string_view kFormatFile = "FORMAT";
inline constexpr std::string_view kHighWaterFile = "HIGH-WATER";
// Present during a salvage. Names the folder that keeps the damaged database.
inline constexpr std::string_view kSalvageFile = "SALVAGING";

Folder DataFolder(const RocksDbOptions& options);

// Keeps other servers out for as long as it exists.
using FolderLock = std::shared_ptr<rocksdb::FileLock>;
absl::StatusOr<FolderLock> LockDataFolder(const Folder& folder);

// Returns false unless the creation of a store was once completed here.
absl::StatusOr<bool> HoldsStore(const Folder& folder);

// Returns the store's format version. Fails with kUnsupported for a later
// format, and with kDamaged if the version cannot be read.
absl::StatusOr<uint32_t> ReadFormat(const Folder& folder);

// Durably marks a store of an earlier format with kFormatVersion, so that no
// earlier release opens it again. REQUIRES: the folder is locked.
absl::Status UpgradeFormat(const Folder& folder);

// Call these two before and after creating a store. The first removes any
// existing store. Until the second has returned, a crash leaves a folder that
// holds no store.
absl::Status BeginNewStore(const Folder& folder);
absl::Status FinishNewStore(const Folder& folder);

}  // namespace deltaq::storage
