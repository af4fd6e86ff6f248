#include <fmt/format.h>

#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "tests/storage/commit_script.h"
#include "tests/storage/simulated_disk.h"

namespace deltaq::storage {
namespace {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;

class DiskSpace : public testing::Test {
 protected:
  void Start() {
    store.reset();
    store = RocksDbStore::Open(options).value();
    claim = store->ClaimSystem("erp").value();
  }

  testing::AssertionResult Commit(const WriteBatch& batch,
                                  Durability durability = Durability::kSynced) {
    const absl::Status status =
        CommitPatiently(*store, claim, batch, durability).status;
    return testing::AssertionResult(status.ok()) << status;
  }

  // Adds 64 KiB to each of the queues "la" and "lb".
  testing::AssertionResult Push() {
    const std::string value(size_t{64} << 10, 'v');
    ++pushes;
    return Commit(Puts({{fmt::format("la{:04}", pushes), value},
                        {fmt::format("lb{:04}", pushes), value}}));
  }

  testing::AssertionResult Purge(const KeyRange& range) {
    WriteBatch batch;
    batch.DeleteRange(range);
    return Commit(batch);
  }

  bool Reaches(Space::Level level) {
    return Eventually([&] { return store->space().level == level; });
  }

  bool ShrinksBelow(uint64_t bytes) {
    return Eventually([&] { return store->space().used_bytes < bytes; });
  }

  SimulatedDisk disk;
  RocksDbOptions options = disk.options();
  std::unique_ptr<RocksDbStore> store;
  Claim claim;
  size_t pushes = 0;
};

TEST_F(DiskSpace, ComesBackAfterAPurgeOfOneQueueAmongOthers) {
  Start();
  while (pushes < 64) {
    ASSERT_TRUE(Push());
  }
  ASSERT_GT(store->space().used_bytes, 8 * kMebibyte);
  ASSERT_TRUE(Purge({"la", "lb"}));
  EXPECT_TRUE(ShrinksBelow(5 * kMebibyte));
  EXPECT_EQ(ReadAll(*store, claim)->size(), pushes);
}

TEST_F(DiskSpace, ComesBackAfterAPurgeThatARestartFollowed) {
  Start();
  while (pushes < 32) {
    ASSERT_TRUE(Push());
  }
  ASSERT_TRUE(Purge({"la", "lc"}));
  Start();
  EXPECT_TRUE(ShrinksBelow(kMebibyte));
}

TEST_F(DiskSpace, AKeyWrittenIntoAPurgedRangeSurvivesTheCompaction) {
  Start();
  while (pushes < 32) {
    ASSERT_TRUE(Push());
  }
  ASSERT_TRUE(Purge({"la", "lc"}));
  ASSERT_TRUE(Commit(Puts({{"la0007", "new"}})));
  EXPECT_TRUE(ShrinksBelow(kMebibyte));
  EXPECT_EQ(ReadAll(*store, claim).value(), (Items{{"la0007", "new"}}));
}

TEST_F(DiskSpace, TheCapIsReachedWithoutWaitingForAMeasurement) {
  options.max_bytes = 2 * kMebibyte;
  Start();
  std::set<Space::Level> levels;
  while (*levels.insert(store->space().level).first != Space::Level::kFull) {
    ASSERT_TRUE(Push());
    ASSERT_LE(pushes, 17U);
  }
  EXPECT_EQ(*levels.begin(), Space::Level::kAmple);
  ASSERT_TRUE(Purge({"la", "lc"}));
  EXPECT_TRUE(Reaches(Space::Level::kAmple));
}

TEST_F(DiskSpace, LevelsFollowTheReserve) {
  Start();
  disk.set_free_bytes(options.reserve_bytes * 3 / 2);
  EXPECT_TRUE(Reaches(Space::Level::kLow));
  disk.set_free_bytes(options.reserve_bytes / 2);
  EXPECT_TRUE(Reaches(Space::Level::kFull));
  disk.set_free_bytes(options.reserve_bytes * 3);
  EXPECT_TRUE(Reaches(Space::Level::kAmple));
}

TEST_F(DiskSpace, SmallCommitsGoOnAfterAnotherProgramTookTheLastByte) {
  Start();
  ASSERT_TRUE(Push());
  disk.set_free_bytes(0);
  EXPECT_FALSE(Push());

  claim = store->ClaimSystem("erp").value();
  EXPECT_EQ(store->space().level, Space::Level::kFull);
  EXPECT_EQ(ReadAll(*store, claim)->size(), 2U);
  EXPECT_TRUE(Commit(Puts({{"cpointer", "1"}})));
  EXPECT_TRUE(Purge({"la", "lc"}));
}

TEST_F(DiskSpace, TheStoreRecoversByItselfOnceThereIsRoomAgain) {
  options.reserve_bytes = 0;
  Start();
  ASSERT_TRUE(Push());
  disk.set_free_bytes(0);
  EXPECT_FALSE(Push());
  EXPECT_EQ(ReasonOf(store->ClaimSystem("erp").status()), Reason::kDiskFull);

  disk.set_free_bytes(100 * kMebibyte);
  ASSERT_TRUE(Eventually([&] { return store->ClaimSystem("erp").ok(); }));
  claim = store->ClaimSystem("erp").value();
  EXPECT_TRUE(Push());
  EXPECT_EQ(ReadAll(*store, claim)->size(), 4U);
}

TEST_F(DiskSpace, OverlappingRangeDeletionsDoNotPileUpInTheLog) {
  options.memory_bytes = 256 * kMebibyte;
  Start();
  for (int i = 0; i < 5000; ++i) {
    WriteBatch batch = Puts({{fmt::format("l{:05}", i), "v"}});
    batch.DeleteRange({"l", fmt::format("l{:05}", i)});
    ASSERT_TRUE(Commit(batch, Durability::kDeferred));
  }
  const Folder database = DataFolder(options).Child(kDatabaseFolder);
  const std::set<std::string> names = database.List().value();
  for (const std::string& name : names) {
    const auto bytes = database.ReadSmallFile(name);
    if (name.ends_with(".log") && bytes.ok()) {
      EXPECT_LT(bytes->find_last_not_of('\0') + 1, 100'000U);
    }
  }
  EXPECT_EQ(ReadAll(*store, claim).value(), (Items{{"l04999", "v"}}));
}

}  // namespace
}  // namespace deltaq::storage
