#include <algorithm>
#include <map>
#include <random>

#include "fmt/format.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

class SnapshotTest : public StateTest {
 protected:
  // Pushes the part of an export in which C has one value.
  std::string Part(const std::string& value, uint64_t base, const Lines& rows) {
    return Outcome(Snapshot(
        rows, "allow_mass_delete: true since: " + std::to_string(base) +
                  " selections { field: 'C' low: '" + value + "' }"));
  }

  // Takes a position without naming a key, and returns it.
  uint64_t Advance() { return Push("s", {})->position(); }
};

TEST_F(SnapshotTest, ASnapshotQueuesOnlyTheDifferences) {
  Create("FULL");
  ASSERT_TRUE(Snapshot({",1,a,1", ",2,a,2", ",3,a,3"}).ok());
  ASSERT_EQ(Pull("dwh").size(), 3);
  EXPECT_EQ(
      Snapshot({",4,a,4", ",2,a,0", ",2,a,9", ",1,a,1"})->queued_records(), 4);
  EXPECT_THAT(Pull("dwh"),
              ElementsAre("X,2,a,-2", ",2,a,9", "R,3,a,-3", "N,4,a,4"));
}

TEST_F(SnapshotTest, ASnapshotLeavesAloneEveryKeyPushedAfterItsBase) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", NumberedRows(3)).ok());
  // A change, a deletion, an insert, and two pushes that queue nothing.
  ASSERT_TRUE(Push("s", {",1,b,2", "D,2,,", ",4,b,2", ",3,a,1", "D,5,,"}).ok());
  EXPECT_EQ(Snapshot({",1,a,1", ",2,a,1", ",3,old,0", ",5,old,0"}, "since: 1")
                ->queued_records(),
            0);
  EXPECT_THAT(State(), ElementsAre("N,1,b,2", "N,3,a,1", "N,4,b,2"));
}

TEST_F(SnapshotTest, ASnapshotOlderThanAStoredOneIsRefused) {
  Create("FULL");
  ASSERT_TRUE(Snapshot({",1,a,1"}).ok());
  ASSERT_TRUE(Snapshot({",1,a,1"}).ok());
  EXPECT_EQ(Outcome(Snapshot({",1,old,0"}, "since: 0")), "STALE_SNAPSHOT");
}

TEST_F(SnapshotTest, ASnapshotWithASelectionDeletesOnlyWithinIt) {
  Create("AIM");
  ASSERT_TRUE(Push("s", {",1,a,1", ",2,a,1", ",3,b,1"}).ok());
  const std::string only_a = "selections { field: 'C' low: 'a' }";
  EXPECT_EQ(Outcome(Snapshot({",1,a,1", ",4,b,1"}, only_a)), "INVALID_RECORD");
  ASSERT_TRUE(Snapshot({",1,a,1"}, only_a).ok());
  EXPECT_THAT(State(), ElementsAre("N,1,a,1", "N,3,b,1"));
}

TEST_F(SnapshotTest, AMassDeletionNeedsItsFlag) {
  Create("FULL");
  ASSERT_TRUE(Snapshot(NumberedRows(505)).ok());
  EXPECT_EQ(Outcome(Snapshot({})), "MASS_DELETION");
  EXPECT_EQ(Outcome(Snapshot(NumberedRows(403))), "MASS_DELETION");
  EXPECT_EQ(Snapshot(NumberedRows(404))->queued_records(), 101);  // Just 20%.
  EXPECT_EQ(Snapshot(NumberedRows(304))->queued_records(),
            100);  // Over, but few.
  EXPECT_EQ(Snapshot({}, "allow_mass_delete: true")->queued_records(), 304);
}

TEST_F(SnapshotTest, ASetupSuppliesTheKeysThatNoPushHasTouched) {
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true awaits_setup: true").ok());
  ASSERT_TRUE(Subscribe("dwh", "s").ok());
  ASSERT_TRUE(Push("s", {",1,new,2", "D,2,,"}).ok());
  EXPECT_THAT(Pull("dwh"), ElementsAre("AWAITS_SETUP"));
  EXPECT_EQ(Outcome(Snapshot({",1,a,1"})), "AWAITS_SETUP");
  const std::string setup =
      "setup { sources: 's' } sequence { producer: 'p' number: 1 }";
  EXPECT_EQ(Stream("s", NumberedRows(3), setup)->queued_records(), 0);
  EXPECT_TRUE(Stream("s", NumberedRows(3), setup)->duplicate());
  EXPECT_EQ(Outcome(Stream("s", {}, "setup { sources: 's' }")), "UNSUPPORTED");
  EXPECT_THAT(Pull("dwh"), ElementsAre(",1,new,2", ",3,a,1"));
}

TEST_F(SnapshotTest, ARowThatMovedBetweenThePartsOfOneExportArrives) {
  Create("AIM");
  ASSERT_TRUE(Push("s", {",1,a,1", ",2,b,2", ",3,a,3"}).ok());
  // Row 1 has moved to a later part, and row 2 to an earlier one.
  ASSERT_EQ(Part("a", 1, {",2,a,2", ",3,a,3"}), "OK");
  ASSERT_EQ(Part("b", 1, {",1,b,1"}), "OK");
  EXPECT_THAT(State(), ElementsAre("N,1,b,1", "N,2,a,2", "N,3,a,3"));
}

TEST_F(SnapshotTest, OfTwoSnapshotsWithOneBaseTheLaterOneCounts) {
  Create("FULL");
  ASSERT_TRUE(Snapshot({",1,monday,1", ",2,monday,1"}, "since: 0").ok());
  ASSERT_TRUE(Snapshot({",1,tuesday,2", ",3,tuesday,2"}, "since: 0").ok());
  EXPECT_THAT(State(), ElementsAre("N,1,tuesday,2", "N,3,tuesday,2"));
}

TEST_F(SnapshotTest, AnOlderPartNeverUndoesWhatANewerPartSaw) {
  Create("AIM");
  const uint64_t older = Push("s", {",1,a,1", ",2,a,2"})->position();
  // The newer part changes nothing for row 1, and never saw a row 3.
  ASSERT_EQ(Part("a", Advance(), {",1,a,1"}), "OK");
  Restart();
  ASSERT_EQ(Part("a", older, {",1,a,0", ",2,a,2", ",3,a,3"}), "OK");
  ASSERT_EQ(Part("b", older, {",1,b,0"}), "OK");
  EXPECT_THAT(State(), ElementsAre("N,1,a,1"));
}

TEST_F(SnapshotTest, ThePartsOfTwoExportsGiveTheNewerOneInAnyOrder) {
  struct ExportPart {
    const char* value;
    uint64_t base;
    Lines rows;
  };
  // Between the exports, 1 moves from a to b, 2 moves from b to a, 3 is
  // deleted, and 4 is created.
  const std::vector<ExportPart> parts = {{"a", 1, {",1,a,1", ",3,a,1"}},
                                         {"b", 1, {",2,b,1"}},
                                         {"a", 2, {",2,a,2"}},
                                         {"b", 2, {",1,b,2", ",4,b,2"}}};
  std::vector<size_t> order = {0, 1, 2, 3};
  do {
    Create("AIM");
    Advance();
    const uint64_t start = Advance() - 2;
    for (const size_t index : order) {
      const ExportPart& part = parts[index];
      ASSERT_EQ(Part(part.value, start + part.base, part.rows), "OK");
    }
    EXPECT_THAT(State(), ElementsAre("N,1,b,2", "N,2,a,2", "N,4,b,2"))
        << testing::PrintToString(order);
    ASSERT_TRUE(engine()
                    .DeleteSubscription(FromText<v1::DeleteSubscriptionRequest>(
                        "subscription: 'dwh'"))
                    .ok());
    ASSERT_TRUE(
        engine()
            .DeleteSource(FromText<v1::DeleteSourceRequest>("source: 's'"))
            .ok());
  } while (std::ranges::next_permutation(order).found);
}

TEST_F(SnapshotTest, RowsThatGiveWayToALaterRowWithTheirKeyAreCounted) {
  Create("FULL");
  const Lines rows = {",1,a,1", ",2,a,1", ",1,a,2", ",1,a,3"};
  const std::string header =
      "snapshot { sources: 's' } sequence { producer: 'p' number: 1 }";
  EXPECT_EQ(Stream("s", rows, header)->overridden_rows(), 2);
  EXPECT_EQ(Stream("s", rows, header)->overridden_rows(), 2);
  EXPECT_THAT(State(), ElementsAre("N,1,a,3", "N,2,a,1"));
}

TEST_F(SnapshotTest, ADataSourceMayRefuseARepeatedKey) {
  Create("FULL", "on_repeated_key: ON_REPEATED_KEY_REFUSE");
  Lines rows = NumberedRows(50);
  rows.emplace_back(",7,b,2");
  const auto refused = Snapshot(rows);
  EXPECT_EQ(Outcome(refused), "INVALID_RECORD");
  EXPECT_THAT(refused.status().ToString(), HasSubstr("record 51"));
  EXPECT_THAT(refused.status().ToString(), HasSubstr("key of record 7"));
  EXPECT_THAT(State(), IsEmpty());
}

TEST_F(SnapshotTest, AConcurrentRunNeitherWaitsForNorFailsTheJobsOtherRuns) {
  Create("AIM");
  const auto upload =
      engine()
          .BeginUpload(FromText<v1::UploadHeader>("snapshot { sources: 's' }"))
          .value();
  ASSERT_TRUE(upload->Add(ToRecords("s", {",1,old,1", ",2,a,2"})).ok());
  ASSERT_TRUE(Push("s", {",1,new,1"},
                   "luw { extractor { source: 's' job: 'j' pointer: '1' } }")
                  .ok());
  const auto run = FromText<v1::UploadCommit>(
      "extractor { source: 's' job: 'j' concurrent: true }");
  EXPECT_EQ(Outcome(rig.Await<v1::PushResponse>(
                [&](auto reply) { upload->Commit(run, reply); })),
            "OK");
  EXPECT_EQ(
      Outcome(Push("s", {},
                   "luw { extractor { source: 's' job: 'j' revision: 1 } }")),
      "OK");
  EXPECT_THAT(State(), ElementsAre("N,1,new,1", "N,2,a,2"));
}

TEST_F(SnapshotTest, RowsInAnyOrderMeetTheirKeysAndTheLastOfEachCounts) {
  // A package then has many blocks of several rows.
  rig.limits.step_bytes = 4096;
  Restart();
  Create("AIMD");
  ASSERT_TRUE(Stream("s", NumberedRows(1000)).ok());
  Pull("dwh");
  std::mt19937 random(1);
  std::map<int, int> table;
  Lines shuffled;
  for (int record = 0; record < 5000; ++record) {
    const int key = static_cast<int>(random() % 1500);
    table[key] = static_cast<int>(random() % 3);
    shuffled.push_back(fmt::format(",{},a,{}", key, table[key]));
  }
  EXPECT_EQ(Snapshot(shuffled).value().overridden_rows(),
            shuffled.size() - table.size());
  Lines rows;
  for (const auto& [key, quantity] : table) {
    rows.push_back(fmt::format("N,{},a,{}", key, quantity));
  }
  EXPECT_EQ(State(), rows);
}

}  // namespace
}  // namespace deltaq::server
