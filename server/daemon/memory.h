#pragma once

#include <cstdint>

#include "server/daemon/config.h"

namespace deltaq::server {

// How the server shares out its memory for data, in bytes.
struct MemoryShares {
  uint64_t rocksdb = 0;
  // For the cache of rows, and their journals.
  uint64_t rows = 0;
};

// Together they get `memory_bytes`. Without that setting, they get
// `rocksdb.memory_bytes` or else a quarter of the available memory.
MemoryShares MemoryOf(const Config& config);

}  // namespace deltaq::server
