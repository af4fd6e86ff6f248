#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/database.h"
#include "storage/store.h"

namespace deltaq::storage {

// Opens the database in a data folder without changing any file, so that the
// evidence of damage stays. Fails with kDamaged unless it holds every commit.
absl::StatusOr<std::unique_ptr<Database>> OpenVerified(
    const Folder& folder, const RocksDbOptions& options);

// Offers `database` as a Store that rejects every commit. Its claims never
// become void. It holds `lock`, which may be null, for as long as it exists.
std::unique_ptr<Store> NewReadOnlyStore(std::unique_ptr<Database> database,
                                        FolderLock lock);

}  // namespace deltaq::storage
