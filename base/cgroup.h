#pragma once

#include <cstdint>
#include <filesystem>

namespace deltaq {

// Returns the lowest memory limit of this process's cgroup and of those above
// it, or UINT64_MAX. `root` is "/", except in tests.
uint64_t CgroupMemoryLimit(const std::filesystem::path& root);

}  // namespace deltaq
