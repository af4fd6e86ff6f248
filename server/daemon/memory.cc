#include "server/daemon/memory.h"

#include <unistd.h>

#include <algorithm>

#include "base/cgroup.h"

namespace deltaq::server {
namespace {

// The operating system caches RocksDB's files too, so more gains it little.
constexpr uint64_t kUsualRocksDbBytes = uint64_t{256} << 20;

uint64_t AvailableMemory() {
  const uint64_t machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  return std::min(machine, CgroupMemoryLimit("/"));
}

}  // namespace

MemoryShares MemoryOf(const Config& config) {
  const uint64_t total = config.memory_bytes.value_or(
      config.rocksdb_memory_bytes.value_or(AvailableMemory() / 4));
  if (!config.store.empty()) {
    return {.rows = total};
  }
  uint64_t rocksdb = std::min(total / 2, kUsualRocksDbBytes);
  if (config.memory_bytes && config.rocksdb_memory_bytes) {
    rocksdb = *config.rocksdb_memory_bytes;
  }
  return {.rocksdb = rocksdb, .rows = total - rocksdb};
}

}  // namespace deltaq::server
