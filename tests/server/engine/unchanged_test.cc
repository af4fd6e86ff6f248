// After images whose unchanged values the server takes from its state. In these
// records, "=" is such a value, and "<" is one of a moved row.

#include "model/codec/package.h"
#include "model/wire/wire.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

// The parameter says whether LUWs are uploaded, with a package for each record.
class UnchangedTest : public StateTest,
                      public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    rig.limits.step_bytes = 16;
    rig.limits.max_record_bytes = 100;
    Restart();
  }

  absl::StatusOr<v1::PushResponse> Send(const Lines& lines,
                                        const std::string& name = "") {
    const std::string named = "name: '" + name + "'";
    return GetParam() ? Stream("s", lines, named)
                      : Push("s", lines, "luw { " + named + " }");
  }

  // Such as "MISMATCH s 2 C".
  std::string Refusal(const Lines& lines) {
    const absl::Status status = Send(lines).status();
    const RecordPlace place = PlaceOf(status).value_or(RecordPlace());
    return Outcome(status) + " " + place.source + " " +
           std::to_string(place.record) + " " + place.field;
  }
};

INSTANTIATE_TEST_SUITE_P(SmallAndLarge, UnchangedTest, testing::Bool());

TEST_P(UnchangedTest, ValuesComeFromTheStateAndFromEarlierRecords) {
  Create("AIMD");
  ASSERT_TRUE(Send({",1,old,1"}).ok());
  ASSERT_EQ(Pull("dwh").size(), 1);
  ASSERT_TRUE(Send({",1,=,2", ",2,new,5", ",2,=,6", ",2,=,="}).ok());
  EXPECT_THAT(Pull("dwh"), ElementsAre("X,1,old,-1", ",1,old,2", "N,2,new,5",
                                       "X,2,new,-5", ",2,new,6"));
}

TEST_P(UnchangedTest, AMovedRowTakesTheValuesOfTheRowThatWasJustDeleted) {
  Create("AIMD");
  ASSERT_TRUE(Send({",1,one,1", ",2,two,2", ",9,nine,9"}).ok());
  ASSERT_TRUE(Send({"D,2,,", "D,1,,", ",3,<,7", "D,3,,", ",9,<,<"}).ok());
  EXPECT_THAT(State(), ElementsAre("N,9,one,7"));
}

TEST_P(UnchangedTest, AMovedRowMayFollowAReverseImageWithInversion) {
  Create("ABR", "", "inversion: true");
  ASSERT_TRUE(Send({"N,1,one,5", "N,2,two,6"}).ok());
  ASSERT_TRUE(Send({"X,2,two,6", "R,1,one,5", ",3,<,<", ",2,other,="}).ok());
  EXPECT_THAT(State(), ElementsAre("N,2,other,6", "N,3,one,5"));
}

TEST_P(UnchangedTest, AMissingRowIsAMismatchThatIsNeverCorrected) {
  Create("AIMD", "on_mismatch: ON_MISMATCH_CORRECT");
  ASSERT_TRUE(Send({",1,a,1"}).ok());
  EXPECT_EQ(Refusal({",1,=,2", ",2,=,2"}), "MISMATCH s 2 C");
  EXPECT_EQ(Refusal({"D,1,,", ",1,b,="}), "MISMATCH s 2 Q");
  EXPECT_EQ(Refusal({"D,1,,", "D,2,,", ",3,<,1"}), "MISMATCH s 3 C");
  EXPECT_THAT(State(), ElementsAre("N,1,a,1"));
}

TEST_P(UnchangedTest, OnlyAnAfterImageMayMarkAValueOutsideItsKey) {
  Create("ABR");
  ASSERT_TRUE(Send({"N,1,a,1", "N,2,a,1"}).ok());
  EXPECT_EQ(Refusal({",=,a,1"}), "INVALID_RECORD s 1 K");
  EXPECT_EQ(Refusal({"N,1,=,1"}), "INVALID_RECORD s 1 C");
  EXPECT_EQ(Refusal({"R,1,=,-1"}), "INVALID_RECORD s 1 C");
  EXPECT_EQ(Refusal({",3,<,1"}), "INVALID_RECORD s 1 C");
  EXPECT_EQ(Refusal({"R,1,a,-1", "X,2,a,-1", ",3,<,1", ",2,b,1"}),
            "INVALID_RECORD s 3 C");
  EXPECT_EQ(Outcome(Snapshot({",1,=,1"})), "INVALID_RECORD");
}

TEST_P(UnchangedTest, ABlankThatStandsForAnotherImageMayNotMarkAValue) {
  Create("ADD");
  ASSERT_TRUE(Send({",1,a,1"}).ok());
  EXPECT_EQ(Refusal({",1,=,1"}), "INVALID_RECORD s 1 C");
}

TEST_P(UnchangedTest, TheyNeedAFilledState) {
  ASSERT_TRUE(Apply("s", "AIMD").ok());
  EXPECT_EQ(Refusal({",1,a,1", ",1,=,2"}), "NEEDS_STATE s 2 C");
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
  EXPECT_EQ(Refusal({",1,a,1", ",1,=,2"}), "AWAITS_SETUP s 2 C");
}

TEST_P(UnchangedTest, ANameTellsThemFromNulls) {
  Create("AIMD");
  ASSERT_TRUE(Send({",1,a,1", ",2,b,1"}).ok());
  ASSERT_FALSE(Send({"D,1,,", ",2,=,2"}, "n")->duplicate());
  EXPECT_TRUE(Send({"D,1,,", ",2,=,2"}, "n")->duplicate());
  EXPECT_EQ(Outcome(Send({"D,1,,", ",2,,2"}, "n")), "NAME_REUSED");
  EXPECT_EQ(Outcome(Send({"D,1,,", ",2,<,2"}, "n")), "NAME_REUSED");
}

TEST_P(UnchangedTest, TheCompletedRecordMustFitTheLimit) {
  const auto definition = FromText<v1::ApplySourceRequest>(R"(source {
      name: "s" process: "AIMD" keep_state: true
      fields { name: "K" type: "int" key: true }
      fields { name: "C" type: "text" } fields { name: "T" type: "text" } })");
  ASSERT_TRUE(engine().ApplySource(definition).ok());
  // A record takes 25 bytes beside its texts.
  ASSERT_TRUE(Send({",1," + std::string(70, 'c') + ","}).ok());
  EXPECT_EQ(Outcome(Send({",1,=,12345"})), "OK");
  EXPECT_EQ(Refusal({",1,=,123456"}), "LIMIT_EXCEEDED s 1 ");
}

TEST_F(StateTest, UnchangedValuesFollowTheirFieldsThroughAChangeOfTheSchema) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,one,1", ",2,two,2"}).ok());
  const auto described = engine().DescribeSource(
      FromText<v1::DescribeSourceRequest>("source: 's'"));
  const auto schema = std::make_shared<const Schema>(
      FromWire(described->source().fields()).value());
  v1::Records old = ToRecords("s", {",1,new,=", "D,2,,", ",3,<,<"});
  const RecordBatch batch = FromRows(old.rows(), schema, "s", 0).value();
  old.mutable_columns()->set_schema_id(schema->id());
  old.mutable_columns()->set_package(EncodePackage(batch));

  const auto changed = FromText<v1::ApplySourceRequest>(R"(source {
      name: "s" process: "AIMD" keep_state: true
      fields { name: "K" type: "int" key: true }
      fields { name: "E" type: "text" }
      fields { name: "Q" type: 'decimal(25,1)' key_figure: true }
      fields { name: "D" type: "text" renamed_from: "C" } })");
  ASSERT_EQ(engine().ApplySource(changed).status(), absl::OkStatus());
  v1::PushRequest push;
  *push.mutable_luw()->add_records() = old;
  ASSERT_EQ(Push(push).status(), absl::OkStatus());
  EXPECT_THAT(State(), ElementsAre("N,1,,1.0,new", "N,3,,2.0,two"));
}

TEST_F(StateTest, ShortRecordsOfLargeRowsAreCompletedInSmallSteps) {
  rig.limits.max_commit_bytes = 256 << 10;
  Restart();
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",0," + std::string(1000, 'c') + ",0"}).ok());
  Lines moves;
  for (int key = 1; key <= 500; ++key) {
    moves.push_back("D," + std::to_string(key - 1) + ",,");
    moves.push_back("," + std::to_string(key) + ",<,1");
  }
  const auto upload = engine().BeginUpload({}).value();
  ASSERT_TRUE(upload->Add(ToRecords("s", moves)).ok());
  ASSERT_EQ(Commit(*upload)->queued_records(), 1000);
  EXPECT_THAT(State(), ElementsAre("N,500," + std::string(1000, 'c') + ",1"));
  // Each step has queued one chunk of the megabyte of images.
  EXPECT_GT(rig.KeysUnder("l").size(), 15);
}

}  // namespace
}  // namespace deltaq::server
