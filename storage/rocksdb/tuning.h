#pragma once

#include <rocksdb/db.h>

#include <cstdint>
#include <vector>

#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// The size at which compaction cuts table files.
inline constexpr uint64_t kTableFileBytes = uint64_t{32} << 20;

rocksdb::DBOptions TuneDatabase(const RocksDbOptions& options);

// Returns the column families' options, in the order of kFamilies.
std::vector<rocksdb::ColumnFamilyDescriptor> TuneFamilies(
    const RocksDbOptions& options);

}  // namespace deltaq::storage
