#include "server/format/keys.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

class CleanUpTest : public EngineTest {
 protected:
  void Create(const std::string& options) {
    ASSERT_TRUE(Apply("s", "AIMD", options).ok());
    for (const char* name : {"a", "b"}) {
      ASSERT_TRUE(Subscribe(name, "s").ok());
      ASSERT_THAT(Pull(name), IsEmpty());
    }
  }

  void PushLuws(int count) {
    for (int i = 0; i < count; ++i) {
      ASSERT_TRUE(Push("s", {"," + std::to_string(++pushed) + ",a,1"}).ok());
    }
  }

  void Pass(absl::Duration time) {
    rig.now += time;
    ASSERT_EQ(engine().Tick(), absl::OkStatus());
  }

  int pushed = 0;
};

TEST_F(CleanUpTest, TheSlowestSubscriptionHoldsItsRecords) {
  Create("retention {}");
  PushLuws(100);
  ASSERT_EQ(Pull("a").size(), 100);
  ASSERT_EQ(Pull("b", "max_luws: 20").size(), 20);
  EXPECT_EQ(Purge().removed().luws(), 20);
  EXPECT_EQ(SourceStatus("s").held_by(), "b");
  EXPECT_EQ(SubscriptionStatus("b").pending().records(), 80);
  EXPECT_THAT(Pull("a", "mode: REQUEST_MODE_REPEAT"), ElementsAre("PURGED"));
  EXPECT_EQ(Pull("b").front(), ",21,a,1");
}

TEST_F(CleanUpTest, PositionsGoOnAfterEverythingIsPurged) {
  Create("retention {}");
  PushLuws(50);
  ASSERT_EQ(Pull("a").size() + Pull("b").size(), 100);
  ASSERT_EQ(Purge().removed().luws(), 50);
  Restart();
  EXPECT_EQ(Push("s", {",0,a,1"})->position(), 51);
  EXPECT_THAT(Pull("a"), ElementsAre(",0,a,1"));
  ASSERT_TRUE(Subscribe("late", "s").ok());
  EXPECT_THAT(Pull("late"), ElementsAre("PURGED"));
}

TEST_F(CleanUpTest, RetentionRunsFromTheLastConfirmationEvenWhileLoadsGoOn) {
  Create("retention { seconds: 36000 }");
  PushLuws(1);
  Pass(absl::Hours(100));
  for (uint64_t hour = 1; hour <= 15; ++hour) {
    ASSERT_EQ(Pull("a").size() + Pull("b").size(), 2);
    PushLuws(1);
    Pass(absl::Hours(1));
    EXPECT_EQ(SourceStatus("s").purged_through(), hour < 10 ? 0 : hour - 9);
  }
}

TEST_F(CleanUpTest, LowDiskEndsRetentionEarlyForConfirmedRecordsOnly) {
  Create("");
  PushLuws(3);
  ASSERT_EQ(Pull("a").size() + Pull("b", "max_luws: 2").size(), 5);
  rig.store.set_space({.level = storage::Space::Level::kLow});
  Pass(absl::Seconds(5));
  EXPECT_THAT(Peek("s"), ElementsAre(",3,a,1"));
}

TEST_F(CleanUpTest, WithoutSubscriptionsOnlyADataSourceWithStatePurgesByAge) {
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
  ASSERT_TRUE(Apply("plain", "AIMD").ok());
  PushLuws(2);
  ASSERT_TRUE(Push("plain", {",1,a,1"}).ok());
  Pass(absl::Hours(7 * 24 - 1));
  EXPECT_EQ(Peek("s").size(), 2);
  Pass(absl::Hours(1));
  EXPECT_THAT(Peek("s"), IsEmpty());
  EXPECT_EQ(Peek("plain").size(), 1);
  ASSERT_TRUE(Subscribe("late", "s").ok());
  EXPECT_THAT(Pull("late"), ElementsAre(",1,a,1", ",2,a,1"));
}

TEST_F(CleanUpTest, AForcedPurgeCutsOffThoseWhoStillNeededTheRecords) {
  Create("keep_state: true");
  PushLuws(2);
  ASSERT_EQ(Pull("a").size(), 2);
  const v1::Request open = Open("b").value();
  EXPECT_THAT(Purge("force: true").cut_off_subscriptions(), ElementsAre("b"));
  EXPECT_EQ(Outcome(Acknowledge(open)), "CUT_OFF");
  PushLuws(1);
  EXPECT_THAT(Pull("a"), ElementsAre(",3,a,1"));
  EXPECT_THAT(Pull("b"), ElementsAre("CUT_OFF"));
  EXPECT_EQ(Pull("b", "mode: REQUEST_MODE_INIT").size(), 3);
  EXPECT_THAT(Pull("b"), IsEmpty());
}

TEST_F(CleanUpTest, AnUnfinishedFullRequestExpiresWithItsCopy) {
  Create("keep_state: true");
  PushLuws(2);
  const v1::Request full = Open("a", "mode: REQUEST_MODE_FULL").value();
  Pass(rig.limits.full_request_lifetime - absl::Minutes(1));
  ASSERT_EQ(rig.KeysUnder("lc").size(), 1);
  Pass(absl::Minutes(1));
  EXPECT_EQ(Outcome(Read(full)), "UNKNOWN_REQUEST");
  EXPECT_THAT(rig.KeysUnder("lc"), IsEmpty());
}

TEST_F(CleanUpTest,
       TombstonesGoWithTheirRecordsAndOlderSnapshotsAreThenRefused) {
  Create("keep_state: true retention {}");
  PushLuws(2);
  ASSERT_TRUE(Push("s", {"D,1,,"}).ok());
  ASSERT_EQ(Pull("a").size() + Pull("b").size(), 6);
  Pause();
  Pass(absl::Hours(1));
  Pass(absl::Hours(1));
  Pause();
  EXPECT_EQ(rig.KeysUnder("rs").size(), 1);
  EXPECT_EQ(
      Outcome(Stream("s", {",1,a,1"}, "snapshot { sources: 's' since: 2 }")),
      "STALE_SNAPSHOT");
}

TEST_F(CleanUpTest,
       AnEntryThatWentMissingIsAnErrorUntilASalvageCutsEveryoneOff) {
  Create("");
  PushLuws(3);
  storage::WriteBatch damage;
  damage.Delete(rig.KeysUnder("le")[1]);
  ASSERT_TRUE(rig.store
                  .Commit(*rig.store.ClaimSystem("default"), damage,
                          storage::Durability::kSynced)
                  .status.ok());
  Restart();
  EXPECT_THAT(Pull("a"), ElementsAre("PURGED"));
  EXPECT_THAT(Salvage()->cut_off_subscriptions(), ElementsAre("a", "b"));
  EXPECT_THAT(Pull("b"), ElementsAre("CUT_OFF"));
  EXPECT_THAT(Peek("s"), ElementsAre(",3,a,1"));
  EXPECT_GT(Push("s", {})->position(), 1000);
}

}  // namespace
}  // namespace deltaq::server
