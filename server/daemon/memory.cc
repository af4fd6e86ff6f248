#include "server/daemon/memory.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace deltaq::server {
namespace {

// The operating system caches RocksDB's files too, so more gains it little.
constexpr uint64_t kUsualRocksDbBytes = uint64_t{256} << 20;

// A container may see its own cgroup at the top, under none of these names.
uint64_t LowestLimit(std::filesystem::path folder,
                     const std::filesystem::path& cgroup, const char* file) {
  uint64_t lowest = UINT64_MAX;
  const auto read_limit = [&] {
    // "max" is no number, and means no limit.
    if (uint64_t limit = 0; std::ifstream(folder / file) >> limit) {
      lowest = std::min(lowest, limit);
    }
  };
  read_limit();
  for (const std::filesystem::path& name : cgroup.relative_path()) {
    folder /= name;
    read_limit();
  }
  return lowest;
}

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

uint64_t CgroupMemoryLimit(const std::filesystem::path& root) {
  const std::filesystem::path mount = root / "sys/fs/cgroup";
  uint64_t lowest = UINT64_MAX;
  // A line is "id:controllers:path". Version 2 lists no controllers.
  std::ifstream cgroups(root / "proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    const std::vector<std::string> parts =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (parts.size() == 3 && parts[1].empty()) {
      lowest = std::min(lowest, LowestLimit(mount, parts[2], "memory.max"));
    } else if (parts.size() == 3 && parts[1] == "memory") {
      lowest = std::min(lowest, LowestLimit(mount / "memory", parts[2],
                                            "memory.limit_in_bytes"));
    }
  }
  return lowest;
}

}  // namespace deltaq::server
