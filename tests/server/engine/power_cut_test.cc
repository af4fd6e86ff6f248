// The engine on RocksDB, on a disk that loses its power.
// DELTAQ_POWER_CUTS=10000 goes on with further seeds until it has made that
// many cuts.

#include <cstdlib>
#include <map>

#include "fmt/format.h"
#include "storage/rocksdb_store.h"
#include "tests/server/engine/pending_fixture.h"
#include "tests/storage/power_cuts.h"

namespace deltaq::server {
namespace {

using storage::PowerCuts;

class PowerCutTest : public PendingTest {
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

  // A quantity of 0 is a deletion.
  Table DrawChanges(size_t records) {
    Table changes;
    while (changes.size() < records) {
      const int key = static_cast<int>(rig.random() % 300);
      changes[key] =
          rig.random() % 5 == 0 ? 0 : static_cast<int>(rig.random() % 1000) + 1;
    }
    return changes;
  }

  static Lines ToRecordLines(const Table& changes) {
    Lines lines;
    for (const auto& [key, quantity] : changes) {
      lines.push_back(quantity == 0 ? fmt::format("D,{},,", key)
                                    : fmt::format(",{},a,{}", key, quantity));
    }
    return lines;
  }

  // Notes the table after the next LUW, which changes this one.
  void NoteNext(Table table, Table changes) {
    changes.merge(table);
    std::erase_if(changes, [](const auto& row) { return row.second == 0; });
    tables.push_back(std::move(changes));
  }

  void PushChanges(PowerCuts& cuts, size_t records, bool streamed) {
    const Table changes = DrawChanges(records);
    NoteNext(tables.back(), changes);
    ++cuts.attempted;
    const Lines lines = ToRecordLines(changes);
    ASSERT_EQ(Outcome(streamed ? Stream("s", lines) : Push("s", lines)), "OK");
    ++cuts.promised;
  }

  // Pushes come while it is drafted, and while its rows are applied.
  void PushSnapshotAmongChanges(PowerCuts& cuts) {
    Table content = DrawChanges(250);
    std::erase_if(content, [](const auto& row) { return row.second == 0; });
    ++cuts.attempted;
    const Answer snapshot =
        StartUpload("s", ToRecordLines(content),
                    "snapshot { sources: 's' allow_mass_delete: true }");
    std::vector<std::pair<Answer, Table>> pushes;
    for (int task = 0; !rig.tasks.empty(); ++task, rig.RunTask()) {
      if (task % 3 == 0 && !snapshot->has_value()) {
        const Table changes = DrawChanges(3);
        ++cuts.attempted;
        pushes.emplace_back(StartPush({{"s", ToRecordLines(changes)}}),
                            changes);
      }
      cuts.promised = SourceStatus("s").head();
    }
    std::map<uint64_t, const Table*> by_position = {
        {snapshot->value()->position(), nullptr}};
    for (const auto& [answer, changes] : pushes) {
      by_position[answer->value()->position()] = &changes;
    }
    Table newer;
    for (const auto& [position, changes] : by_position) {
      if (changes == nullptr) {
        NoteNext(content, newer);
        continue;
      }
      NoteNext(tables.back(), *changes);
      for (const auto& [key, quantity] : *changes) {
        newer[key] = quantity;
      }
    }
    cuts.promised = tables.size() - 1;
  }

  void RunWithCuts(uint64_t seed, size_t& checked_cuts) {
    tables = {{}};
    const storage::SimulatedDisk disk;
    StartOn(disk);
    Create("AIMD");
    PowerCuts cuts(disk, seed);
    for (size_t step = 1; step <= 24; ++step) {
      if (step % 11 == 0) {
        PushSnapshotAmongChanges(cuts);
      } else {
        PushChanges(cuts, step % 2 == 0 ? 3 : 150, /*streamed=*/step % 7 == 0);
      }
      if (step % 5 == 0) {
        Pause();
      }
      if (step == 18) {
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
      ASSERT_NO_FATAL_FAILURE(ExpectOneOfTheTables(cut))
          << "before " << cut.step << " with seed " << seed;
    }
    checked_cuts += taken.size();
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
  rig.limits.step_bytes = 1024;
  rig.row_memory.emplace(16 << 10);
  rig.limits.min_drafted_rows = 0;
  const char* wanted = std::getenv("DELTAQ_POWER_CUTS");
  size_t cuts = 0;
  for (uint64_t seed = 1; cuts < (wanted == nullptr ? 1 : std::stoull(wanted));
       ++seed) {
    ASSERT_NO_FATAL_FAILURE(RunWithCuts(seed, cuts));
  }
  fmt::print("power cuts under the state: {}\n", cuts);
}

}  // namespace
}  // namespace deltaq::server
