// Uploads of changes that replace the content of some DataSources.

#include <variant>

#include "base/try.h"
#include "fmt/format.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

class ReplacementTest : public StateTest {
 protected:
  using Step = std::variant<v1::Records, v1::Replacement>;

  static Step Whole(const std::string& source,
                    const std::string& options = "") {
    return FromText<v1::Replacement>(fmt::format(
        "source: '{}' content: CONTENT_SNAPSHOT {}", source, options));
  }

  static Step Empty(const std::string& source) {
    return FromText<v1::Replacement>(
        fmt::format("source: '{}' content: CONTENT_EMPTY", source));
  }

  absl::StatusOr<v1::PushResponse> Send(const std::vector<Step>& steps,
                                        const std::string& header = "") {
    DQ_ASSIGN(const auto upload,
              engine().BeginUpload(FromText<v1::UploadHeader>(header)));
    for (const Step& step : steps) {
      const auto* records = std::get_if<v1::Records>(&step);
      DQ_TRY(records != nullptr
                 ? upload->Add(*records)
                 : upload->Replace(std::get<v1::Replacement>(step)));
    }
    return Commit(*upload);
  }

  bool IsListedAsSnapshot(const std::string& source, int luw) {
    v1::ListLuwsRequest request;
    request.set_source(source);
    return engine().ListLuws(request)->luws(luw).snapshot();
  }
};

TEST_F(ReplacementTest, OneLuwHoldsChangesASnapshotAndATruncation) {
  for (const char* source : {"a", "b", "c"}) {
    ASSERT_TRUE(Apply(source, "AIMD", "keep_state: true").ok());
    ASSERT_TRUE(Push(source, NumberedRows(2)).ok());
  }
  ASSERT_EQ(
      Send({ToRecords("a", {"D,1,,"}), Whole("b"), Empty("c"),
            ToRecords("b", {",3,b,3", ",2,a,1"}), ToRecords("c", {",2,c,2"})})
          ->position(),
      4);
  const Lines::size_type earlier = 2;
  const auto queued = [&](const std::string& source) {
    const Lines all = Peek(source);
    return Lines(all.begin() + earlier, all.end());
  };
  EXPECT_THAT(queued("a"), ElementsAre("R,1,a,-1"));
  EXPECT_THAT(queued("b"), ElementsAre("R,1,a,-1", "N,3,b,3"));
  EXPECT_THAT(queued("c"), ElementsAre("R,1,a,-1", "R,2,a,-1", "N,2,c,2"));
  EXPECT_FALSE(IsListedAsSnapshot("a", 1));
  EXPECT_TRUE(IsListedAsSnapshot("b", 1));
}

TEST_F(ReplacementTest, OnlyTheLastReplacementAndItsRecordsCount) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,a,1"}).ok());
  // Enough to be staged before they are dropped.
  const Step many = ToRecords("s", NumberedRows(20));
  ASSERT_TRUE(Send({many, Whole("s"), many, Empty("s"), many, Whole("s"),
                    Whole("s"), ToRecords("s", {",30,z,1"})})
                  .ok());
  EXPECT_THAT(State(), ElementsAre("N,30,z,1"));
  ASSERT_EQ(Send({Whole("s"), many, Empty("s")})->queued_records(), 1);
  EXPECT_THAT(State(), IsEmpty());
  EXPECT_THAT(rig.KeysUnder("rt"), IsEmpty());
  EXPECT_THAT(rig.KeysUnder("cu"), IsEmpty());
}

TEST_F(ReplacementTest, ASnapshotsGuardsRefuseTheWholeLuw) {
  Create("AIMD", "on_repeated_key: ON_REPEATED_KEY_REFUSE");
  ASSERT_TRUE(Apply("plain", "AIMD").ok());
  ASSERT_TRUE(Push("s", NumberedRows(2)).ok());
  const Step other = ToRecords("plain", {",1,a,1"});
  EXPECT_EQ(Outcome(Send({other, Whole("s")})), "MASS_DELETION");
  EXPECT_EQ(Outcome(Send({other, Whole("s"), ToRecords("s", {"D,1,,"})})),
            "INVALID_RECORD");
  const auto repeated =
      Send({other, ToRecords("s", NumberedRows(20)), Whole("s"),
            ToRecords("s", {",1,a,1", ",1,b,1"})});
  EXPECT_EQ(PlaceOf(repeated.status()).value().record, 2);
  EXPECT_THAT(Peek("plain"), IsEmpty());
  EXPECT_EQ(
      Send({other, Whole("s", "allow_mass_delete: true")})->queued_records(),
      3);
}

TEST_F(ReplacementTest, ASnapshotYieldsToPushesAfterItsBase) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,new,1"}).ok());
  ASSERT_TRUE(Send({Whole("s", "since: 0"), ToRecords("s", {",2,a,1"})}).ok());
  EXPECT_THAT(State(), ElementsAre("N,1,new,1", "N,2,a,1"));
  EXPECT_EQ(Outcome(Send({Whole("s", "since: 9")})), "INVALID_ARGUMENT");
}

TEST_F(ReplacementTest, AnOlderSnapshotBringsBackNoKeyAfterATruncation) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,a,1"}).ok());
  ASSERT_TRUE(Send({Empty("s"), ToRecords("s", {",3,new,1"})}).ok());
  Restart();
  // The state has never heard of key 2.
  EXPECT_EQ(Snapshot(NumberedRows(3), "since: 1")->queued_records(), 0);
  EXPECT_THAT(State(), ElementsAre("N,3,new,1"));
  ASSERT_TRUE(Snapshot(NumberedRows(2), "since: 2").ok());
  EXPECT_THAT(State(), ElementsAre("N,1,a,1", "N,2,a,1"));
}

TEST_F(ReplacementTest, ANameCoversItsReplacements) {
  Create("AIMD");
  const Step row = ToRecords("s", {",1,a,1"});
  ASSERT_FALSE(Send({Empty("s"), row}, "name: 'n'")->duplicate());
  EXPECT_TRUE(Send({row, Empty("s"), row}, "name: 'n'")->duplicate());
  EXPECT_EQ(Outcome(Send({row}, "name: 'n'")), "NAME_REUSED");
  EXPECT_EQ(Outcome(Send({Whole("s"), row}, "name: 'n'")), "NAME_REUSED");
  ASSERT_TRUE(Send({}, "name: 'nothing'").ok());
  EXPECT_EQ(Outcome(Send({Empty("s")}, "name: 'nothing'")), "NAME_REUSED");
}

TEST_F(ReplacementTest, AReplacementNeedsAStateAndAnUploadOfChanges) {
  Create("AIMD");
  ASSERT_TRUE(Apply("plain", "AIMD").ok());
  ASSERT_TRUE(Apply("new", "AIMD", "keep_state: true awaits_setup: true").ok());
  EXPECT_EQ(Outcome(Send({Empty("plain")})), "NEEDS_STATE");
  EXPECT_EQ(Outcome(Send({Whole("plain")})), "NEEDS_STATE");
  EXPECT_EQ(Outcome(Send({Empty("new")})), "AWAITS_SETUP");
  EXPECT_EQ(Outcome(Send({Empty("other")})), "UNKNOWN_SOURCE");
  EXPECT_EQ(Outcome(Send({FromText<v1::Replacement>("source: 's'")})),
            "INVALID_ARGUMENT");
  EXPECT_EQ(Outcome(Send({Empty("s")}, "snapshot { sources: 's' }")),
            "INVALID_ARGUMENT");
}

TEST_F(ReplacementTest, ALuwOfManyDataSourcesIsCountedOnceAndCanBeReversed) {
  std::vector<Step> steps;
  std::string sources;
  for (int number = 10; number < 40; ++number) {
    const std::string source = fmt::format("table_with_a_long_name_{}", number);
    ASSERT_TRUE(Apply(source, "AIMD", "keep_state: true").ok());
    steps.emplace_back(ToRecords(source, {",1,a,1"}));
    sources += "sources { source: '" + source + "' }";
  }
  ASSERT_TRUE(Subscribe("all", sources).ok());
  ASSERT_THAT(Pull("all"), IsEmpty());
  ASSERT_TRUE(Send(steps).ok());
  EXPECT_EQ(SubscriptionStatus("all").pending().luws(), 1);
  EXPECT_EQ(Reverse("table_with_a_long_name_25", 1)->queued_records(), 30);

  ASSERT_TRUE(Send(steps).ok());
  Purge("source: 'table_with_a_long_name_30' force: true");
  EXPECT_EQ(Outcome(Reverse("table_with_a_long_name_25", 3)), "UNKNOWN_LUW");
}

TEST_F(ReplacementTest, WhatALuwWritesGrowsInStepWithItsDataSources) {
  std::vector<Step> steps;
  for (int number = 0; number < 200; ++number) {
    const std::string source = fmt::format("table_with_a_long_name_{}", number);
    ASSERT_TRUE(Apply(source, "AIMD", "keep_state: true").ok());
    steps.emplace_back(ToRecords(source, {",1,a,1"}));
  }
  size_t bytes = 0;
  rig.store.set_commit_hook([&bytes](const storage::WriteBatch& batch) {
    for (const auto& change : batch.changes) {
      bytes += change.key.size() + change.value.size();
    }
    return storage::MemoryStore::Fault::kNone;
  });
  EXPECT_TRUE(Send(steps).ok());
  rig.store.set_commit_hook(nullptr);
  EXPECT_LT(bytes, steps.size() * 1000);
}

}  // namespace
}  // namespace deltaq::server
