#pragma once

#include "absl/status/status.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb/running_database.h"

namespace deltaq::storage {

// Implements RocksDbStore::Backup. `from` is the data folder of `running`.
absl::Status BackUpStore(RunningDatabase& running, const Folder& from,
                         const Folder& to, const RocksDbOptions& options,
                         const SystemCheck& check);

}  // namespace deltaq::storage
