#include <fmt/format.h>

#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "tests/storage/commit_script.h"
#include "tests/storage/power_cuts.h"

namespace deltaq::storage {
namespace {

// The file's new content, or nullopt to delete it.
using Harm = std::function<std::optional<std::string>(std::string)>;

// Places are counted in eighths of what comes before any trailing zeros.
size_t Eighths(const std::string& bytes, size_t eighths) {
  return bytes.find_last_not_of('\0') * eighths / 8;
}

Harm Flip(size_t eighths) {
  return [=](std::string bytes) {
    bytes[Eighths(bytes, eighths)] ^= 1;
    return bytes;
  };
}

Harm Cut(size_t eighths) {
  return [=](const std::string& bytes) {
    return bytes.substr(0, Eighths(bytes, eighths));
  };
}

std::optional<std::string> ZeroASector(std::string bytes) {
  const size_t begin = Eighths(bytes, 4) / 512 * 512;
  const size_t count = std::min<size_t>(512, bytes.size() - begin);
  return bytes.replace(begin, count, count, '\0');
}

std::optional<std::string> Vanish(const std::string& /*bytes*/) {
  return std::nullopt;
}

absl::Status CutOffNobody(Store& /*store*/) { return absl::OkStatus(); }

// A store with tables from a recovery and from a flush, and commits in its log.
class Damage : public testing::Test {
 protected:
  void SetUp() override {
    script.Play(*RocksDbStore::Open(whole.options()).value(), 0, 20);
    script.Play(*RocksDbStore::Open(whole.options()).value(), 20,
                script.size());
    for (const std::string folder : {"", "rocksdb/"}) {
      const auto names = DataFolder(whole.options()).Child(folder).List();
      for (const std::string& name : *names) {
        if (name != "rocksdb") {
          files.push_back(folder + name);
        }
      }
    }
    ASSERT_TRUE(DataFolder(whole.options()).Child("rocksdb").Sync().ok());
  }

  std::string LargestFile(std::string_view part) const {
    const Folder folder = DataFolder(whole.options());
    std::map<size_t, std::string> by_size;
    for (const std::string& file : files) {
      if (file.find(part) != std::string::npos) {
        by_size[folder.ReadSmallFile(file)->size()] = file;
      }
    }
    return by_size.rbegin()->second;
  }

  static void Inflict(const SimulatedDisk& disk, const std::string& file,
                      const Harm& harm) {
    const Folder folder = DataFolder(disk.options());
    const std::string before = folder.ReadSmallFile(file).value();
    const auto after = before.empty() ? std::nullopt : harm(before);
    ASSERT_TRUE(
        (after ? folder.Write(file, *after) : folder.Remove(file)).ok());
    ASSERT_TRUE(folder.Child(file).Parent().Sync().ok());
  }

  SimulatedDisk Harmed(const std::string& file, const Harm& harm) const {
    SimulatedDisk disk = whole.AfterPowerCut();
    Inflict(disk, file, harm);
    return disk;
  }

  // With so few tables, no compaction comes upon the damage first.
  static Items StoreRowsInOneHarmedTable(const SimulatedDisk& disk) {
    Items rows;
    for (int i = 0; i < 1000; ++i) {
      rows[fmt::format("r{:04}", i)] = std::string(100, 'v');
    }
    {
      const auto store = RocksDbStore::Open(disk.options()).value();
      EXPECT_TRUE(Commits(*store, *store->ClaimSystem("erp"), Puts(rows)));
    }
    EXPECT_TRUE(RocksDbStore::Open(disk.options()).ok());
    const Folder database = DataFolder(disk.options()).Child("rocksdb");
    const std::set<std::string> names = database.List().value();
    for (const std::string& name : names) {
      if (database.ReadSmallFile(name)->size() > 100'000) {
        Inflict(disk, "rocksdb/" + name, Flip(4));
      }
    }
    return rows;
  }

  testing::AssertionResult IsWholeOrLoud(const SimulatedDisk& disk) const {
    const absl::StatusOr<Items> items = OpenAndRead(disk.options());
    if (items.ok() ? *items == script.after(script.size())
                   : ReasonOf(items.status()) == Reason::kDamaged) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "other data: " << items.status();
  }

  const CommitScript script{3, 54};
  const SimulatedDisk whole;
  std::vector<std::string> files;
};

TEST_F(Damage, ToAnyFileLeavesAllTheDataOrALoudError) {
  const std::map<std::string, Harm> harms = {
      {"flip 0", Flip(0)}, {"flip 1", Flip(1)}, {"flip 4", Flip(4)},
      {"flip 7", Flip(7)}, {"flip 8", Flip(8)}, {"cut 0", Cut(0)},
      {"cut 4", Cut(4)},   {"cut 8", Cut(8)},   {"zero", ZeroASector},
      {"delete", Vanish}};
  for (const char* kind :
       {".log", ".sst", "MANIFEST", "CURRENT", "OPTIONS", "HIGH-WATER"}) {
    EXPECT_THAT(files, testing::Contains(testing::HasSubstr(kind)));
  }
  for (const std::string& file : files) {
    for (const auto& [name, harm] : harms) {
      EXPECT_TRUE(IsWholeOrLoud(Harmed(file, harm))) << name << " " << file;
    }
  }
}

TEST_F(Damage, AManifestCutAnywhereNeverHidesATable) {
  const std::string manifest = LargestFile("MANIFEST");
  const size_t size =
      DataFolder(whole.options()).ReadSmallFile(manifest)->size();
  for (size_t kept = 0; kept < size; kept += 13) {
    const Harm cut = [&](const std::string& b) { return b.substr(0, kept); };
    EXPECT_TRUE(IsWholeOrLoud(Harmed(manifest, cut))) << kept;
  }
}

TEST_F(Damage, ALogThatIsCutOrGoneStopsEveryStart) {
  for (const Harm& harm : {Cut(4), Harm(ZeroASector), Harm(Vanish)}) {
    const SimulatedDisk disk = Harmed(LargestFile(".log"), harm);
    for (int start = 0; start < 2; ++start) {
      EXPECT_EQ(ReasonOf(RocksDbStore::Open(disk.options()).status()),
                Reason::kDamaged);
    }
  }
}

TEST_F(Damage, AFlippedBitInTheLogStopsTheStartEvenWithAStaleMark) {
  const SimulatedDisk disk = Harmed(LargestFile(".log"), Flip(4));
  const SimulatedDisk empty;
  ASSERT_TRUE(RocksDbStore::Open(empty.options()).ok());
  Inflict(disk, "HIGH-WATER", [&](const std::string& /*mark*/) {
    return DataFolder(empty.options()).ReadSmallFile("HIGH-WATER").value();
  });
  EXPECT_THAT(RocksDbStore::Open(disk.options()).status().ToString(),
              testing::HasSubstr("checksum"));
}

TEST_F(Damage, StopsABackup) {
  const SimulatedDisk disk;
  StoreRowsInOneHarmedTable(disk);
  const auto store = RocksDbStore::Open(disk.options()).value();
  EXPECT_EQ(ReasonOf(store->Backup("/backup", CheckNothing)), Reason::kDamaged);
  EXPECT_THAT(DataFolder(disk.options()).Parent().List().value(),
              testing::ElementsAre("data"));
}

using Salvage = Damage;

TEST_F(Salvage, MakesAStoreThatOpensWhateverFileWasHarmed) {
  for (const std::string& file : files) {
    for (const Harm& harm : {Flip(4), Cut(4), Harm(Vanish)}) {
      const SimulatedDisk disk = Harmed(file, harm);
      const auto kept = RocksDbStore::Salvage(disk.options(), CutOffNobody);
      ASSERT_TRUE(kept.ok()) << file << ": " << kept.status();
      const absl::StatusOr<Items> items = OpenAndRead(disk.options());
      ASSERT_TRUE(items.ok()) << file << ": " << items.status();
      if (!file.ends_with(".log") && !file.ends_with(".sst")) {
        EXPECT_TRUE(*items == script.after(script.size())) << file;
      }
    }
  }
}

TEST_F(Salvage, KeepsTheCommitsBeforeTheDamageInALog) {
  const std::string log = LargestFile(".log");
  const SimulatedDisk disk = Harmed(log, Flip(7));
  const Folder folder = DataFolder(disk.options());
  const std::string damaged = folder.ReadSmallFile(log).value();

  EXPECT_EQ(RocksDbStore::Salvage(disk.options(), CutOffNobody).value(),
            "/data/damaged-1");
  EXPECT_TRUE(
      script.CommitsIn(OpenAndRead(disk.options()), 20, script.size() - 1)
          .ok());
  EXPECT_TRUE(*folder.ReadSmallFile("damaged-1" + log.substr(7)) == damaged);
}

TEST_F(Salvage, LosesOnlyTheDamagedBlockOfATable) {
  const SimulatedDisk disk;
  const Items rows = StoreRowsInOneHarmedTable(disk);
  ASSERT_EQ(ReasonOf(OpenAndRead(disk.options()).status()), Reason::kDamaged);

  ASSERT_TRUE(RocksDbStore::Salvage(disk.options(), CutOffNobody).ok());
  const Items left = OpenAndRead(disk.options()).value();
  EXPECT_GT(left.size(), 950U);
  EXPECT_TRUE(
      std::includes(rows.begin(), rows.end(), left.begin(), left.end()));
}

TEST_F(Salvage, NeverLeavesAStoreThatServesWithoutTheCutOff) {
  const auto cut_off = [](Store& store) {
    return store
        .Commit(*store.ClaimSystem("erp"), Puts({{"ccut", ""}}),
                Durability::kDeferred)
        .status;
  };
  const SimulatedDisk disk = Harmed(LargestFile(".log"), Flip(7));
  PowerCuts cuts(disk, 1);
  ASSERT_TRUE(RocksDbStore::Salvage(disk.options(), cut_off).ok());
  const Items salvaged = OpenAndRead(disk.AfterPowerCut().options()).value();
  ASSERT_TRUE(salvaged.contains("ccut"));

  for (const PowerCuts::Cut& cut : cuts.Take()) {
    absl::StatusOr<Items> items = OpenAndRead(cut.disk.options());
    if (ReasonOf(items.status()) == Reason::kDamaged) {
      const auto again = RocksDbStore::Salvage(cut.disk.options(), cut_off);
      ASSERT_TRUE(again.ok()) << cut.step << ": " << again.status();
      items = OpenAndRead(cut.disk.options());
    }
    ASSERT_TRUE(items.ok() && *items == salvaged) << cut.step;
  }
}

TEST_F(Salvage, IsUnfinishedIfTheCutOffFails) {
  EXPECT_FALSE(RocksDbStore::Salvage(whole.options(), [](Store& /*store*/) {
                 return absl::InternalError("failed");
               }).ok());
  EXPECT_THAT(RocksDbStore::Open(whole.options()).status().ToString(),
              testing::HasSubstr("was not finished"));
}

TEST_F(Salvage, RefusesAFolderWithoutAStore) {
  EXPECT_EQ(
      ReasonOf(RocksDbStore::Salvage(SimulatedDisk().options(), CutOffNobody)
                   .status()),
      Reason::kInvalidArgument);
}

}  // namespace
}  // namespace deltaq::storage
