#pragma once

#include "absl/status/status.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb/session.h"

namespace deltaq::storage {

// Does RocksDbStore::Backup for the session on the data folder `from`.
absl::Status BackUpStore(Session& session, const Folder& from, const Folder& to,
                         const RocksDbOptions& options,
                         const SystemCheck& check);

}  // namespace deltaq::storage
