// The engine on RocksDB, on a disk that loses its power.

#include <map>

#include "fmt/format.h"
#include "storage/rocksdb_store.h"
#include "tests/server/engine/state_fixture.h"
#include "tests/storage/power_cuts.h"

namespace deltaq::server {
namespace {

using storage::PowerCuts;

class PowerCutTest : public StateTest {
 protected:
  // Each key's quantity.
  using Table = std::map<int, int>;

  void TearDown() override { rig.Crash(); }

  void StartOn(const storage::SimulatedDisk& disk) {
    rig.Crash();
    // Write buffers of this size are flushed every few pushes.
    storage::RocksDbOptions options = disk.options();
    options.memory_bytes = 128 << 10;
    store = storage::RocksDbStore::Open(options).value();
    rig.engine_store = store.get();
    ASSERT_EQ(rig.Load(), absl::OkStatus());
  }

  // Returns a LUW of changes and deletions, and notes the table after it.
  Lines DrawLuw(size_t records) {
    Table& table = tables.emplace_back(tables.back());
    Lines lines;
    while (lines.size() < records) {
      const int key = static_cast<int>(rig.random() % 300);
      if (rig.random() % 5 == 0) {
        table.erase(key);
        lines.push_back(fmt::format("D,{},,", key));
      } else {
        table[key] = static_cast<int>(rig.random() % 1000) + 1;
        lines.push_back(fmt::format(",{},a,{}", key, table[key]));
      }
    }
    return lines;
  }

  // Both the state and the queue must be as after one and the same push.
  void ExpectOneOfTheTables(const PowerCuts::Cut& cut) {
    StartOn(cut.disk);
    Table queued;
    for (const std::string& line : Pull("dwh")) {
      queued[std::stoi(line.substr(line.find(',') + 1))] +=
          std::stoi(line.substr(line.rfind(',') + 1));
    }
    std::erase_if(queued, [](const auto& row) { return row.second == 0; });
    const std::vector possible(&tables[cut.promised],
                               &tables[cut.attempted] + 1);
    ASSERT_THAT(possible, testing::Contains(queued));
    Lines rows;
    for (const auto& [key, quantity] : queued) {
      rows.push_back(fmt::format("N,{},a,{}", key, quantity));
    }
    ASSERT_EQ(State(), rows);
  }

  std::unique_ptr<storage::RocksDbStore> store;
  // After none of the pushes, after one, and so on.
  std::vector<Table> tables = {{}};
};

TEST_F(PowerCutTest, TheStateAndTheQueueKeepEveryAnsweredPush) {
  rig.limits.step_bytes = 4096;
  rig.row_memory.emplace(16 << 10);
  const storage::SimulatedDisk disk;
  StartOn(disk);
  Create("AIMD");
  PowerCuts cuts(disk, /*seed=*/1);
  for (size_t push = 1; push <= 24; ++push) {
    const Lines luw = DrawLuw(push % 2 == 0 ? 3 : 200);
    cuts.attempted = push;
    ASSERT_EQ(Outcome(push % 7 == 0 ? Stream("s", luw) : Push("s", luw)), "OK");
    cuts.promised = push;
    if (push % 5 == 0) {
      Pause();
    }
    if (push == 18) {
      rig.Crash();
      store.reset();
      StartOn(disk);
    }
  }
  const std::vector<PowerCuts::Cut> taken = cuts.Take();
  EXPECT_TRUE(std::ranges::any_of(taken, [](const PowerCuts::Cut& cut) {
    return cut.step.ends_with(".sst");
  }));
  for (const PowerCuts::Cut& cut : taken) {
    ASSERT_NO_FATAL_FAILURE(ExpectOneOfTheTables(cut)) << "before " << cut.step;
  }
}

}  // namespace
}  // namespace deltaq::server
