#include "storage/rocksdb_store.h"

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "tests/storage/commit_script.h"
#include "tests/storage/power_cuts.h"

namespace deltaq::storage {
namespace {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string pattern = testing::TempDir() + "deltaq-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  RocksDbOptions options(const char* name = "data") const {
    return {.directory = path_ / name,
            .reserve_bytes = 0,
            .memory_bytes = uint64_t{1} << 20};
  }

 private:
  std::filesystem::path path_;
};

std::shared_ptr<Store> MakeRocksDbStore() {
  auto folder = std::make_shared<ScratchFolder>();
  return {RocksDbStore::Open(folder->options()).value().release(),
          [folder](const Store* store) { delete store; }};
}

INSTANTIATE_TEST_SUITE_P(RocksDb, StoreContract,
                         testing::Values(&MakeRocksDbStore));

TEST(RocksDbStore, KeepsItsCommitsAndSystemsAcrossARestart) {
  const ScratchFolder folder;
  const RocksDbOptions options = folder.options("not/yet/there/");
  const CommitScript script(1, 54);
  script.Play(*RocksDbStore::Open(options).value(), 0, script.size());
  EXPECT_THAT(RocksDbStore::Open(options).value()->ListSystems().value(),
              testing::ElementsAre("erp"));
  EXPECT_TRUE(OpenAndRead(options).value() == script.after(script.size()));
}

TEST(RocksDbStore, RefusesAFolderThatIsInUse) {
  const ScratchFolder folder;
  const auto first = RocksDbStore::Open(folder.options()).value();
  EXPECT_THAT(RocksDbStore::Open(folder.options()).status().ToString(),
              testing::HasSubstr("in use by another server"));
  EXPECT_FALSE(RocksDbStore::Salvage(folder.options(), nullptr).ok());
}

TEST(RocksDbStore, NeitherOpensNorSalvagesALaterFormat) {
  const ScratchFolder folder;
  ASSERT_TRUE(RocksDbStore::Open(folder.options()).ok());
  std::ofstream(folder.options().directory / "FORMAT")
      << "deltaq store format " << kFormatVersion + 1 << "\n";
  EXPECT_EQ(ReasonOf(RocksDbStore::Open(folder.options()).status()),
            Reason::kUnsupported);
  EXPECT_EQ(ReasonOf(RocksDbStore::Salvage(folder.options(), nullptr).status()),
            Reason::kUnsupported);
}

TEST(RocksDbStore, UpgradesAnEarlierFormatBeforeItsFirstWriteAndNotToRead) {
  const SimulatedDisk disk;
  const CommitScript script(1, 10);
  script.Play(*RocksDbStore::Open(disk.options()).value(), 0, script.size());
  ASSERT_TRUE(DataFolder(disk.options())
                  .Write("FORMAT", "deltaq store format 1\n")
                  .ok());
  const auto format = [](const SimulatedDisk& of) {
    return ReadFormat(DataFolder(of.options())).value();
  };
  {
    const auto reader = RocksDbStore::OpenForReading(disk.options()).value();
    const Claim claim = reader->ClaimSystem("erp").value();
    EXPECT_TRUE(*ReadAll(*reader, claim) == script.after(script.size()));
    EXPECT_FALSE(Commits(*reader, claim, Puts({{"ca", ""}})));
  }
  EXPECT_EQ(format(disk), 1U);

  PowerCuts cuts(disk, 1);
  const auto store = RocksDbStore::Open(disk.options()).value();
  EXPECT_EQ(format(disk.AfterPowerCut()), kFormatVersion);
  for (const PowerCuts::Cut& cut : cuts.Take()) {
    EXPECT_TRUE(OpenAndRead(cut.disk.options()).value() ==
                script.after(script.size()))
        << cut.step;
  }
}

TEST(RocksDbStore, LeavesOtherFilesInItsFolderAlone) {
  const ScratchFolder folder;
  const std::filesystem::path note = folder.options("000001.log").directory;
  std::ofstream(note) << "mine";
  ASSERT_TRUE(OpenAndRead(folder.options(".")).ok());
  EXPECT_EQ(std::filesystem::file_size(note), 4U);
}

TEST(RocksDbStore, AStallIsARetryableRejectionWhileReadsGoOn) {
  SimulatedDisk disk;
  std::atomic<bool> stuck = true;
  const auto store = RocksDbStore::Open(disk.options()).value();
  const Claim claim = store->ClaimSystem("erp").value();
  disk.set_step_hook([&](std::string_view /*step*/, const std::string& path) {
    if (path.ends_with(".sst")) {
      stuck.wait(true);
    }
    return true;
  });

  CommitResult result;
  size_t commits = 0;
  for (; result.status.ok() && commits < 100; ++commits) {
    const Items entry = {
        {"l" + std::to_string(commits), std::string(50'000, 'v')}};
    result = store->Commit(claim, Puts(entry), Durability::kSynced);
  }
  EXPECT_EQ(result.outcome, CommitResult::Outcome::kRejected);
  EXPECT_EQ(ReasonOf(result.status), Reason::kOverloaded);
  EXPECT_EQ(ReadAll(*store, claim)->size(), commits - 1);

  stuck = false;
  stuck.notify_all();
  EXPECT_TRUE(Eventually([&] {
    return bool(Commits(*store, claim, Puts({{"ca", ""}})));
  }));
  EXPECT_EQ(OpenAndRead(disk.AfterPowerCut().options())->size(), commits);
}

TEST(Backup, HoldsOneMomentWhileCommitsGoOn) {
  const ScratchFolder folder;
  const CommitScript script(4, 120);
  const auto store = RocksDbStore::Open(folder.options()).value();
  std::atomic<size_t> committed = 0;
  const std::jthread writer([&] {
    for (; committed < script.size(); ++committed) {
      script.Play(*store, committed, committed + 1);
    }
  });
  for (int i = 0; i < 2 || committed < script.size(); ++i) {
    const RocksDbOptions copy = folder.options(std::to_string(i).c_str());
    const size_t before = committed;
    const absl::Status status = store->Backup(copy.directory, CheckNothing);
    const size_t after = std::min(committed + 1, script.size());
    ASSERT_TRUE(status.ok()) << status;
    EXPECT_TRUE(script.CommitsIn(OpenAndRead(copy), before, after).ok());
  }
}

TEST(Backup, IsWholeOrAbsentAfterAPowerCut) {
  const SimulatedDisk disk;
  const CommitScript script(5, 34);
  const auto store = RocksDbStore::Open(disk.options()).value();
  script.Play(*store, 0, script.size());
  PowerCuts cuts(disk, 1);
  ASSERT_TRUE(store->Backup("/backup", CheckNothing).ok());

  const auto restore = [](const SimulatedDisk& after) {
    RocksDbOptions options = after.options();
    options.directory = "/backup";
    return OpenAndRead(options).value();
  };
  EXPECT_TRUE(restore(disk.AfterPowerCut()) == script.after(script.size()));
  for (const PowerCuts::Cut& cut : cuts.Take()) {
    const Items items = restore(cut.disk);
    EXPECT_TRUE(items.empty() || items == script.after(script.size()));
  }
}

TEST(Backup, ChecksTheCopyAndLeavesNothingIfThatFails) {
  const SimulatedDisk disk;
  const auto store = RocksDbStore::Open(disk.options()).value();
  const Claim claim = store->ClaimSystem("erp").value();
  ASSERT_TRUE(Commits(*store, claim, Puts({{"ra", "copied"}})));
  const absl::Status status = store->Backup("/backup", [&](ClaimedStore& copy) {
    EXPECT_TRUE(Commits(*store, claim, Puts({{"ra", "later"}})));
    return Error(Reason::kDamaged, copy.GetOne("ra").value().value());
  });
  EXPECT_EQ(ReasonOf(status), Reason::kDamaged);
  EXPECT_THAT(MessageOf(status), testing::EndsWith("system erp: copied"));
  EXPECT_THAT(DataFolder(disk.options()).Parent().List().value(),
              testing::ElementsAre("data"));
}

TEST(Backup, RefusesAFolderThatExistsIsRelativeOrLiesInTheStore) {
  const SimulatedDisk disk;
  const auto store = RocksDbStore::Open(disk.options()).value();
  ASSERT_TRUE(store->Backup("/data2", CheckNothing).ok());
  for (const char* path :
       {"/data2", "/data2/", "/", "copy", "", "/data/copy"}) {
    EXPECT_EQ(ReasonOf(store->Backup(path, CheckNothing)),
              Reason::kInvalidArgument)
        << path;
  }
}

}  // namespace
}  // namespace deltaq::storage
