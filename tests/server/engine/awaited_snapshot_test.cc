// A DataSource that is being read again holds its subscriptions.

#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

constexpr const char* kAddedField = "fields { name: 'N' type: 'int' }";

class AwaitedSnapshotTest : public StateTest {
 protected:
  // The consumer of dwh holds two rows of s.
  void Begin() {
    Create("AIMD");
    ASSERT_TRUE(Push("s", {",1,a,10", ",2,b,20"}).ok());
    ASSERT_EQ(Pull("dwh").size(), 2);
  }

  std::string Await(const std::string& more = "",
                    const std::string& source = "s",
                    const std::string& state = "keep_state: true") {
    return Outcome(engine().ApplySource(FromText<v1::ApplySourceRequest>(
        "await_snapshot: true source { name: '" + source +
        "' process: 'AIMD' fields { name: 'K' type: 'int' key: true } "
        "fields { name: 'C' type: 'text' selection: true } "
        "fields { name: 'Q' type: 'int' key_figure: true } " +
        more + " " + state + " }")));
  }

  bool Awaits(const std::string& source = "s") {
    const bool described =
        engine()
            .DescribeSource(
                FromText<v1::DescribeSourceRequest>("source: '" + source + "'"))
            ->awaits_snapshot();
    EXPECT_EQ(SourceStatus(source).awaits_snapshot(), described);
    return described;
  }
};

TEST_F(AwaitedSnapshotTest, NoNewRequestOpensUntilTheDifferencesAreQueued) {
  Begin();
  ASSERT_TRUE(Subscribe("late", "s").ok());
  ASSERT_EQ(Await(), "OK");
  ASSERT_TRUE(Push("s", {",3,c,30"}).ok());
  Restart();
  EXPECT_TRUE(Awaits());
  EXPECT_THAT(SubscriptionStatus("dwh").awaited_sources(), ElementsAre("s"));
  EXPECT_THAT(MessageOf(Open("dwh").status()),
              HasSubstr("s is being read again from its source"));
  EXPECT_THAT(State(), ElementsAre("AWAITS_SETUP"));
  EXPECT_THAT(Pull("late"), ElementsAre("AWAITS_SETUP"));
  EXPECT_THAT(Pull("late", "mode: REQUEST_MODE_INIT_NO_DATA"),
              ElementsAre("AWAITS_SETUP"));

  ASSERT_TRUE(Snapshot({",1,a,10", ",2,b,21", ",3,c,30"}).ok());
  EXPECT_FALSE(Awaits());
  EXPECT_THAT(Pull("dwh"), ElementsAre("N,3,c,30", "X,2,b,-20", ",2,b,21"));
  EXPECT_EQ(Pull("late").size(), 3);
}

TEST_F(AwaitedSnapshotTest, AnOpenRequestIsStillRepeatedAndAcknowledged) {
  Begin();
  ASSERT_TRUE(Push("s", {",3,c,30"}).ok());
  ASSERT_TRUE(Open("dwh").ok());
  ASSERT_EQ(Await(kAddedField), "OK");
  EXPECT_THAT(Pull("dwh"), ElementsAre("N,3,c,30"));
  EXPECT_THAT(Pull("dwh"), ElementsAre("AWAITS_SETUP"));
}

TEST_F(AwaitedSnapshotTest, ANewDataSourceIsFilledWithoutQueueingAnything) {
  Begin();
  ASSERT_EQ(Await("", "t"), "OK");
  EXPECT_TRUE(SourceStatus("t").unfilled());
  ASSERT_TRUE(Subscribe("late", "t").ok());
  ASSERT_TRUE(engine()
                  .AlterSubscription(FromText<v1::AlterSubscriptionRequest>(
                      "subscription { name: 'dwh' sources { source: 't' } }"))
                  .ok());
  EXPECT_THAT(Pull("dwh", "accepts_changes: true"),
              ElementsAre("AWAITS_SETUP"));
  ASSERT_EQ(Await("", "t"), "OK");
  EXPECT_EQ(
      Stream("t", {",7,x,1"}, "snapshot { sources: 't' }")->queued_records(),
      0);
  EXPECT_FALSE(Awaits("t"));
  EXPECT_THAT(Pull("dwh", "accepts_changes: true"), ElementsAre(",7,x,1"));
  EXPECT_THAT(Pull("late"), ElementsAre(",7,x,1"));
}

TEST_F(AwaitedSnapshotTest, OnlyAWholeAndFreshSnapshotEndsTheHold) {
  Begin();
  ASSERT_EQ(Await(), "OK");
  EXPECT_EQ(Outcome(Snapshot({",1,a,11", ",2,b,20"}, "since: 0")),
            "STALE_SNAPSHOT");
  ASSERT_TRUE(Snapshot({",1,a,11"}, "selections { field: 'C' low: 'a' }").ok());
  EXPECT_TRUE(Awaits());
  EXPECT_EQ(Snapshot({",1,a,11", ",2,b,20"})->queued_records(), 0);
  EXPECT_FALSE(Awaits());
}

TEST_F(AwaitedSnapshotTest, ASnapshotOfTheOldDefinitionDoesNotEndTheHold) {
  Begin();
  const auto upload =
      engine()
          .BeginUpload(FromText<v1::UploadHeader>("snapshot { sources: 's' }"))
          .value();
  ASSERT_TRUE(upload->Add(ToRecords("s", {",1,a,10", ",2,b,20"})).ok());
  ASSERT_EQ(Await(kAddedField), "OK");
  EXPECT_EQ(Outcome(Commit(*upload)), "STALE_SNAPSHOT");
  EXPECT_TRUE(Awaits());
}

TEST_F(AwaitedSnapshotTest, ABoundedDeltaDoesNotEndBeforeTheSnapshot) {
  Begin();
  ASSERT_TRUE(Push("s", {"D,2,,"}).ok());
  ASSERT_EQ(Await(kAddedField), "OK");
  ASSERT_TRUE(Snapshot({",1,a,10,5"}).ok());
  ASSERT_TRUE(Push("s", {",3,c,30,5"}).ok());
  EXPECT_THAT(Pull("dwh", "max_luws: 1"),
              ElementsAre("R,2,b,-20,", "X,1,a,-10,", ",1,a,10,5"));
  EXPECT_THAT(Pull("dwh", "max_luws: 1"), ElementsAre("N,3,c,30,5"));
}

TEST_F(AwaitedSnapshotTest, AWaitingOpenGetsNoErrorAndIsWokenByTheSnapshot) {
  Begin();
  ASSERT_EQ(Await(), "OK");
  bool woken = false;
  const auto watch = Watch("dwh", [&woken] { woken = true; });
  const auto answer = rig.Await<v1::OpenResponse>([&](auto reply) {
    engine().Open(
        FromText<v1::OpenRequest>("subscription: 'dwh' wait { seconds: 9 }"),
        reply);
  });
  EXPECT_EQ(answer.value().ShortDebugString(), "awaits_snapshot: true");
  EXPECT_FALSE(woken);
  ASSERT_TRUE(Snapshot({",1,a,10", ",2,b,20"}).ok());
  EXPECT_TRUE(woken);
}

TEST_F(AwaitedSnapshotTest, ADataSourceThatNoSnapshotCanHelpIsRefused) {
  EXPECT_EQ(Await("", "s", ""), "NEEDS_STATE");
  ASSERT_TRUE(Apply("s", "AIMD").ok());
  EXPECT_EQ(Await(), "AWAITS_SETUP");
  EXPECT_FALSE(SourceStatus("s").source().keep_state());
}

}  // namespace
}  // namespace deltaq::server
