#pragma once

#include "absl/status/statusor.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// Marks the data folder as being salvaged and moves its database aside, unless
// an earlier salvage has done so. Returns where that database is.
absl::StatusOr<Folder> SetDamagedDatabaseAside(const Folder& folder);

// Commits to `store` all that can still be read in `damaged`, which it leaves
// as it is. A key whose latest value lies in a damaged block is left out.
absl::Status CopyReadableKeys(const Folder& damaged,
                              const RocksDbOptions& options, Store& store);

}  // namespace deltaq::storage
