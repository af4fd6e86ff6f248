// The way of a changed row: into the journal, the cache, and at last the store.

#include <map>

#include "fmt/format.h"
#include "server/format/keys.h"
#include "server/upkeep/check_store.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

using Fault = storage::MemoryStore::Fault;

bool WritesRows(const storage::WriteBatch& batch) {
  return std::ranges::any_of(batch.changes, [](const auto& change) {
    return keys::IsRow(change.key);
  });
}

class JournalTest : public StateTest {
 protected:
  void TearDown() override {
    rig.store.set_commit_hook(nullptr);
    rig.store.set_read_hook(nullptr);
  }

  void CreateWithRowMemory(size_t bytes) {
    rig.Crash();
    rig.row_memory.emplace(bytes);
    Restart();
    Create("AIMD");
  }

  // Gives the keys from `first` to `last` that quantity, here and in `table`.
  absl::Status Set(int first, int last, int quantity) {
    Lines lines;
    for (int key = first; key <= last; ++key) {
      lines.push_back(fmt::format(",{},a,{}", key, quantity));
    }
    DQ_TRY(Push("s", lines).status());
    for (int key = first; key <= last; ++key) {
      table[key] = quantity;
    }
    return absl::OkStatus();
  }

  // Deleting all rows shows each as the next push would find it.
  void ExpectStateToBeTheTable() {
    Pull("dwh");
    storage::ClaimedStore store(&rig.store, *rig.store.ClaimSystem("default"));
    EXPECT_EQ(Outcome(CheckStore(store)), "OK");
    ASSERT_TRUE(rig.Load().ok());
    Lines deletions;
    Lines reverse_images;
    for (const auto& [key, quantity] : table) {
      deletions.push_back(fmt::format("D,{},,", key));
      reverse_images.push_back(fmt::format("R,{},a,{}", key, -quantity));
    }
    ASSERT_TRUE(Push("s", deletions).ok());
    EXPECT_EQ(Pull("dwh"), reverse_images);
    EXPECT_THAT(State(), IsEmpty());
  }

  std::map<int, int> table;
};

TEST_F(JournalTest, RowsReachTheStoreWhenPushesPauseAndOnlyOnce) {
  Create("AIMD");
  for (int quantity = 1; quantity <= 5; ++quantity) {
    ASSERT_TRUE(Set(1, 2, quantity).ok());
  }
  EXPECT_THAT(rig.KeysUnder("rs"), IsEmpty());
  int written_rows = 0;
  rig.store.set_commit_hook([&](const storage::WriteBatch& batch) {
    for (const auto& change : batch.changes) {
      written_rows += keys::IsRow(change.key) ? 1 : 0;
    }
    return Fault::kNone;
  });
  Pause();
  EXPECT_EQ(written_rows, 2);
  EXPECT_THAT(rig.KeysUnder("lj"), IsEmpty());
  ExpectStateToBeTheTable();
}

TEST_F(JournalTest, ACrashKeepsSmallAndBulkChangesThatWereOnlyInTheJournal) {
  Create("AIMD");
  ASSERT_TRUE(Set(1, 40, 1).ok());
  ASSERT_TRUE(Set(7, 7, 2).ok());
  // The first ten of these change nothing.
  ASSERT_TRUE(Set(31, 60, 1).ok());
  ASSERT_TRUE(Set(20, 35, 3).ok());
  Restart();
  ASSERT_THAT(rig.KeysUnder("rs"), IsEmpty());
  ExpectStateToBeTheTable();
}

TEST_F(JournalTest, ARowThatWasReadBeforeItsCommitYieldsToALaterChange) {
  rig.limits.min_early_rows = 1;
  CreateWithRowMemory(0);
  ASSERT_TRUE(Apply("t", "AIMD", "keep_state: true").ok());
  ASSERT_TRUE(Push("t", {",1,a,1"}).ok());
  for (const bool is_large : {false, true}) {
    ASSERT_TRUE(Set(1, 1, 1).ok());
    Pause();
    Pull("dwh");
    // The push reads the row of s, and then that of t.
    int reads = 0;
    rig.store.set_read_hook([&] {
      if (++reads == 2) {
        EXPECT_TRUE(is_large ? Stream("s", {",1,a,2"}).ok()
                             : Set(1, 1, 2).ok());
        Pause();
      }
      return absl::OkStatus();
    });
    v1::PushRequest push;
    *push.mutable_luw()->add_records() = ToRecords("s", {",1,a,3"});
    *push.mutable_luw()->add_records() = ToRecords("t", {",1,a,1"});
    ASSERT_TRUE(Push(push).ok());
    rig.store.set_read_hook(nullptr);
    EXPECT_THAT(Pull("dwh"),
                ElementsAre("X,1,a,-1", ",1,a,2", "X,1,a,-2", ",1,a,3"));
  }
}

TEST_F(JournalTest, ACrashAfterAnyStepOfAWriteBackLosesNothing) {
  Create("AIMD");
  int crashes = 0;
  for (bool finished = false; !finished; ++crashes) {
    ASSERT_TRUE(Set(1, 20, 2 * crashes + 1).ok());
    ASSERT_TRUE(engine().Tick().ok() && engine().Tick().ok());
    for (int step = 0; step < crashes && !rig.tasks.empty(); ++step) {
      rig.RunTask();
    }
    finished = rig.tasks.empty();
    // This commit is synced, and so makes the steps before it last.
    engine().Push(
        [&] {
          v1::PushRequest request;
          *request.mutable_luw()->add_records() = ToRecords("s", {",5,a,0"});
          return request;
        }(),
        [](const auto& reply) { EXPECT_TRUE(reply.ok()); });
    table[5] = 0;
    Restart();
    ExpectStateToBeTheTable();
    Pause();
  }
  EXPECT_GT(crashes, 3);
}

TEST_F(JournalTest, AStateOfManyTimesTheMemoryStaysWithinItAndRight) {
  constexpr size_t kMemory = 20'000;
  CreateWithRowMemory(kMemory);
  for (int round = 1; round <= 3; ++round) {
    for (int first = 1; first < 2000; first += 20) {
      ASSERT_TRUE(Set(first, first + 19, round).ok());
      ASSERT_LE(rig.row_memory->used(), kMemory);
    }
  }
  ExpectStateToBeTheTable();
}

TEST_F(JournalTest, UpdatesOfCachedRowsAndRisingKeysReadNoRow) {
  Create("AIMD");
  ASSERT_TRUE(Set(1, 20, 1).ok());
  Pause();
  rig.store.set_read_hook([] { return Error(Reason::kUnavailable, "read"); });
  EXPECT_EQ(Set(10, 30, 2), absl::OkStatus());
  EXPECT_EQ(Set(-5, -1, 2), absl::OkStatus());
}

TEST_F(JournalTest, WhileNothingCanBeWrittenBackAFullJournalRefusesPushes) {
  CreateWithRowMemory(6000);
  rig.store.set_commit_hook([](const storage::WriteBatch& batch) {
    return WritesRows(batch) ? Fault::kRejected : Fault::kNone;
  });
  int key = 0;
  absl::Status status;
  while (status.ok() && ++key < 100) {
    status = Set(key, key, 1);
  }
  EXPECT_EQ(Outcome(status), "OVERLOADED");
  ASSERT_TRUE(Apply("plain", "AIMD").ok());
  EXPECT_EQ(Outcome(Push("plain", {",1,a,1"})), "OK");
  rig.store.set_commit_hook(nullptr);
  EXPECT_EQ(Set(key, key, 1), absl::OkStatus());
  ExpectStateToBeTheTable();
}

TEST_F(JournalTest, ASnapshotAndAnInitSeeTheRowsThatAreOnlyInTheJournal) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,a,1", ",2,a,2"}).ok());
  ASSERT_EQ(Pull("dwh").size(), 2);
  ASSERT_TRUE(Snapshot({",1,a,1", ",2,a,3"}).ok());
  ASSERT_TRUE(Push("s", {",2,a,4"}).ok());
  EXPECT_THAT(Pull("dwh"),
              ElementsAre("X,2,a,-2", ",2,a,3", "X,2,a,-3", ",2,a,4"));
  EXPECT_THAT(State(), ElementsAre("N,1,a,1", "N,2,a,4"));
}

TEST_F(JournalTest, ADeletedDataSourceLeavesNoRowEvenAfterACrash) {
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
  ASSERT_TRUE(Set(1, 40, 1).ok());
  Pause();
  ASSERT_TRUE(Set(30, 50, 2).ok());
  ASSERT_TRUE(
      engine()
          .DeleteSource(FromText<v1::DeleteSourceRequest>("source: 's'"))
          .ok());
  Restart();
  Pause();
  EXPECT_THAT(rig.KeysUnder("rs"), IsEmpty());
  EXPECT_THAT(rig.KeysUnder("lj"), IsEmpty());
}

}  // namespace
}  // namespace deltaq::server
