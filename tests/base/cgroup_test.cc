#include "base/cgroup.h"

#include <gtest/gtest.h>

#include <fstream>

namespace deltaq {
namespace {

class CgroupTest : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void Write(const std::string& path, const std::string& line) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << line << "\n";
  }

  const std::filesystem::path root =
      testing::TempDir() + "deltaq-cgroup-" + std::to_string(getpid());
};

TEST_F(CgroupTest, TheLowestLimitOnThePathCounts) {
  Write("proc/self/cgroup", "0::/system.slice/deltaqd.service");
  Write("sys/fs/cgroup/system.slice/deltaqd.service/memory.max", "max");
  Write("sys/fs/cgroup/user.slice/memory.max", "1000");
  EXPECT_EQ(CgroupMemoryLimit(root), UINT64_MAX);
  Write("sys/fs/cgroup/system.slice/memory.max", "3000");
  EXPECT_EQ(CgroupMemoryLimit(root), 3000);
  Write("sys/fs/cgroup/system.slice/deltaqd.service/memory.max", "2000");
  EXPECT_EQ(CgroupMemoryLimit(root), 2000);
}

TEST_F(CgroupTest, AContainerOfVersion1SeesItsLimitAtTheTop) {
  Write("proc/self/cgroup", "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a");
  Write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000");
  EXPECT_EQ(CgroupMemoryLimit(root), 4000);
}

}  // namespace
}  // namespace deltaq
