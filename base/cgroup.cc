#include "base/cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace deltaq {
namespace {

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

}  // namespace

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

}  // namespace deltaq
