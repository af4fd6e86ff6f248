// Altered subscriptions and DataSources, as a consumer sees them.

#include "absl/strings/str_join.h"
#include "model/codec/package.h"
#include "model/wire/wire.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

constexpr const char* kAccepts = "accepts_changes: true";
constexpr const char* kKey = "fields { name: 'K' type: 'int' key: true }";
constexpr const char* kText =
    "fields { name: 'C' type: 'text' selection: true }";
constexpr const char* kFigure =
    "fields { name: 'Q' type: 'int' key_figure: true }";

class ChangeTest : public StateTest {
 protected:
  // The consumer of dwh holds three rows of s, under `options`.
  void Begin(const std::string& options = "") {
    ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
    ASSERT_TRUE(Push("s", {",1,a,10", ",2,b,20", ",3,c,30"}).ok());
    ASSERT_TRUE(Subscribe("dwh", Of("s", options)).ok());
    ASSERT_THAT(Pull("dwh"), testing::Not(IsEmpty()));
  }

  static std::string Of(const std::string& source,
                        const std::string& options = "") {
    return "sources { source: '" + source + "' images: IMAGE_FORM_FULL " +
           options + " }";
  }
  static std::string Where(const std::string& low, const std::string& high) {
    return "selections { field: 'C' option: OPTION_BT low: '" + low +
           "' high: '" + high + "' }";
  }

  std::string Alter(const std::string& sources,
                    const std::string& options = "") {
    return Outcome(
        engine().AlterSubscription(FromText<v1::AlterSubscriptionRequest>(
            "subscription { name: 'dwh' " + sources + " } " + options)));
  }
  std::string Reload(const std::string& source) {
    return Outcome(engine().Reload(FromText<v1::ReloadRequest>(
        "subscription: 'dwh' sources: '" + source + "'")));
  }
  std::string Redefine(const Lines& fields, const std::string& options = "") {
    return Outcome(engine().ApplySource(FromText<v1::ApplySourceRequest>(
        "source { name: 's' process: 'AIMD' keep_state: true " +
        absl::StrJoin(fields, " ") + " } " + options)));
  }

  // Pulls a change request. `change` is then that of its last DataSource.
  Lines PullChange() {
    const auto opened = Open("dwh", kAccepts);
    if (!opened.ok()) {
      return {Outcome(opened)};
    }
    request = *opened;
    EXPECT_TRUE(request.changes());
    change = request.sources().rbegin()->change().ShortDebugString();
    Lines lines = Read(request).value();
    EXPECT_TRUE(Acknowledge(request).ok());
    EXPECT_THAT(SubscriptionStatus("dwh").changed_sources(), IsEmpty());
    return lines;
  }

  v1::Request request;
  std::string change;
};

TEST_F(ChangeTest, AnAddedDataSourceGetsAnInitBesideTheOthersDelta) {
  Begin();
  ASSERT_TRUE(Apply("t", "AIM", "keep_state: true").ok());
  ASSERT_TRUE(Push("t", {",7,x,1", ",7,x,2"}).ok());
  ASSERT_EQ(Alter(Of("s") + Of("t")), "OK");
  ASSERT_TRUE(Push("s", {",1,a,11"}).ok());
  Restart();
  EXPECT_THAT(PullChange(), ElementsAre("X,1,a,-10", ",1,a,11", "N,7,x,2"));
  EXPECT_EQ(change, "replaces_rows: true");
  EXPECT_FALSE(request.sources(0).has_change());
  ASSERT_TRUE(Push("t", {",7,x,3"}).ok());
  EXPECT_THAT(Pull("dwh"), ElementsAre("X,7,x,-2", ",7,x,3"));
}

TEST_F(ChangeTest, AConsumerThatDoesNotAcceptChangesNeverGetsOne) {
  Begin();
  ASSERT_EQ(Reload("s"), "OK");
  EXPECT_THAT(Pull("dwh"), ElementsAre("SUBSCRIPTION_CHANGED"));
  ASSERT_TRUE(Open("dwh", kAccepts).ok());
  EXPECT_THAT(Pull("dwh"), ElementsAre("SUBSCRIPTION_CHANGED"));
  EXPECT_EQ(PullChange().size(), 3);
  EXPECT_THAT(Pull("dwh", "mode: REQUEST_MODE_REPEAT"),
              ElementsAre("SUBSCRIPTION_CHANGED"));
  EXPECT_THAT(Pull("dwh"), IsEmpty());
}

TEST_F(ChangeTest, AMovedSelectionSendsOnlyTheRowsThatEnterOrLeave) {
  Begin(Where("a", "b"));
  ASSERT_TRUE(Push("s", {",1,a,11", ",3,c,31"}).ok());
  ASSERT_EQ(Alter(Of("s", Where("b", "c"))), "OK");
  EXPECT_THAT(PullChange(),
              ElementsAre("X,1,a,-10", ",1,a,11", "R,1,a,-11", "N,3,c,31"));
  EXPECT_EQ(change, "");
}

TEST_F(ChangeTest, AnAddedFieldArrivesAsAChangeOfEachRowThatHasAValue) {
  Begin("fields: ['K', 'C']");
  ASSERT_TRUE(Push("s", {",1,z,11", ",2,b,", "D,3,,"}).ok());
  ASSERT_EQ(Alter(Of("s")), "OK");
  EXPECT_THAT(PullChange(), ElementsAre("X,1,a,", ",1,z,", "X,2,b,", ",2,b,",
                                        "R,3,c,", "X,1,z,", ",1,z,11"));
  EXPECT_EQ(change, R"(cleared_fields: "Q")");
}

TEST_F(ChangeTest, AFieldThatIsShownAgainIsSentAgain) {
  Begin(Where("a", "a"));
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true", "hidden: true").ok());
  ASSERT_TRUE(Push("s", {",1,a,500"}).ok());
  ASSERT_THAT(Pull("dwh"), ElementsAre("X,1,a", ",1,a"));
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
  EXPECT_THAT(PullChange(), ElementsAre("X,1,a,", ",1,a,500"));
  EXPECT_EQ(change, R"(cleared_fields: "Q")");
}

TEST_F(ChangeTest, AChangeWithoutRecordsStillMovesTheCheckpoint) {
  Begin();
  ASSERT_EQ(Alter(Of("s", "fields: ['K', 'Q']")), "OK");
  EXPECT_THAT(PullChange(), IsEmpty());
  EXPECT_EQ(change, R"(removed_fields: "C")");
  EXPECT_EQ(request.start().position(), request.end().position());
  EXPECT_NE(request.start().init(), request.end().init());
}

TEST_F(ChangeTest, AnAlterationThatIsTakenBackMovesNothing) {
  Begin();
  ASSERT_EQ(Alter(Of("s", Where("a", "a"))), "OK");
  ASSERT_EQ(Alter(Of("s")), "OK");
  EXPECT_THAT(Pull("dwh"), IsEmpty());
}

TEST_F(ChangeTest, AnOpenRequestKeepsItsViewAndTheChangeFollowsIt) {
  Begin();
  ASSERT_TRUE(Push("s", {",3,c,31"}).ok());
  ASSERT_TRUE(Open("dwh").ok());
  ASSERT_EQ(Alter(Of("s", Where("a", "b"))), "OK");
  EXPECT_THAT(Pull("dwh"), ElementsAre("X,3,c,-30", ",3,c,31"));
  EXPECT_THAT(PullChange(), ElementsAre("R,3,c,-31"));
}

TEST_F(ChangeTest, AReloadOutlastsTheRequestThatWasOpenBeforeIt) {
  Begin();
  ASSERT_EQ(Reload("s"), "OK");
  ASSERT_TRUE(Open("dwh", kAccepts).ok());
  ASSERT_EQ(Reload("s"), "OK");
  EXPECT_EQ(Pull("dwh", kAccepts).size(), 3);
  EXPECT_EQ(PullChange().size(), 3);
  EXPECT_EQ(Reload("other"), "INVALID_ARGUMENT");
}

TEST_F(ChangeTest, ARemovedDataSourceIsHeldUntilTheChangeIsConfirmed) {
  Begin();
  ASSERT_TRUE(Apply("t", "AIM", "keep_state: true").ok());
  ASSERT_EQ(Alter(Of("t")), "OK");
  const auto deletion = FromText<v1::DeleteSourceRequest>("source: 's'");
  EXPECT_EQ(Outcome(engine().DeleteSource(deletion)), "SOURCE_IN_USE");
  EXPECT_THAT(PullChange(), IsEmpty());
  EXPECT_THAT(request.removed_sources(), ElementsAre("s"));
  EXPECT_EQ(Outcome(engine().DeleteSource(deletion)), "OK");
}

TEST_F(ChangeTest, WithoutStateTheWholeQueueIsKeptAndReadAgain) {
  Begin();
  ASSERT_TRUE(Apply("t", "ABR", "retention {}").ok());
  ASSERT_TRUE(Push("t", {"N,7,x,1"}).ok());
  ASSERT_TRUE(Push("s", {",1,a,11"}).ok());
  ASSERT_EQ(Pull("dwh").size(), 2);
  ASSERT_EQ(Alter(Of("s") + Of("t")), "OK");
  Purge();
  EXPECT_THAT(PullChange(), ElementsAre("N,7,x,1"));

  ASSERT_EQ(Purge().removed().records(), 1);
  const std::string narrower = Of("s") + Of("t", Where("a", "a"));
  EXPECT_EQ(Alter(narrower), "PURGED");
  EXPECT_EQ(Reload("t"), "PURGED");
  ASSERT_EQ(Alter(narrower, "without_data: true"), "OK");
  ASSERT_TRUE(Push("t", {"N,8,x,1", "N,9,a,1"}).ok());
  EXPECT_THAT(PullChange(), ElementsAre("N,9,a,1"));
  EXPECT_EQ(change, "");
}

TEST_F(ChangeTest, AnAlterationWithoutDataCancelsNoRefill) {
  Begin();
  ASSERT_EQ(Redefine({kKey, "fields { name: 'C' type: 'int' }", kFigure},
                     "allow_refill: true"),
            "OK");
  ASSERT_TRUE(Snapshot({",1,5,10"}).ok());
  ASSERT_TRUE(Apply("t", "AIM", "keep_state: true").ok());
  ASSERT_TRUE(Push("t", {",7,x,1"}).ok());
  ASSERT_EQ(Alter(Of("t") + Of("s"), "without_data: true"), "OK");
  EXPECT_THAT(PullChange(), ElementsAre("N,1,5,10"));
  EXPECT_EQ(change, "replaces_rows: true");
}

TEST_F(ChangeTest, ANamedLuwIsStoredAgainInADataSourceThatWasEmptied) {
  const auto push = [this] {
    return Push("t", {"A,1,a,5"}, "luw { name: 'history' }")->duplicate();
  };
  for (int life = 0; life < 2; ++life) {
    ASSERT_TRUE(Apply("t", "ADDD").ok());
    EXPECT_FALSE(push());
    Restart();
    EXPECT_TRUE(push());
    EXPECT_THAT(Peek("t"), ElementsAre("A,1,a,5"));
    ASSERT_TRUE(
        engine()
            .DeleteSource(FromText<v1::DeleteSourceRequest>("source: 't'"))
            .ok());
  }
}

TEST_F(ChangeTest, AFieldThatIsDroppedAndDefinedAtOnceStartsEmpty) {
  Begin();
  ASSERT_EQ(Redefine({kKey, kText, kFigure, "description: 'new'"},
                     "drop_fields: 'C'"),
            "OK");
  EXPECT_THAT(State(), testing::Contains("N,1,,10"));
}

TEST_F(ChangeTest, ARenameKeepsTheBacklogTheStateAndTheSelection) {
  Begin(Where("a", "b"));
  ASSERT_TRUE(Push("s", {",1,a,11"}).ok());
  const Lines fields = {
      kKey,
      "fields { name: 'D' type: 'text' selection: true renamed_from: 'C' }",
      kFigure};
  ASSERT_EQ(Redefine(fields), "OK");
  Restart();
  EXPECT_THAT(PullChange(), ElementsAre("X,1,a,-10", ",1,a,11"));
  EXPECT_EQ(change, R"(renamed_fields { key: "D" value: "C" })");
  EXPECT_THAT(request.sources(0).field_ids(), ElementsAre(1, 2, 3));
  EXPECT_THAT(State(), ElementsAre("N,1,a,11", "N,2,b,20"));
}

TEST_F(ChangeTest, AFieldIsDroppedOnlyOnRequestAndItsNamesakeStartsEmpty) {
  Begin();
  ASSERT_TRUE(Push("s", {",4,d,40"}).ok());
  EXPECT_EQ(Redefine({kKey, kFigure}), "INCOMPATIBLE_CHANGE");
  ASSERT_EQ(Redefine({kKey, kFigure}, "drop_fields: 'C'"), "OK");
  ASSERT_EQ(Redefine({kKey, kText, kFigure}), "OK");
  EXPECT_THAT(PullChange(), ElementsAre("N,4,,40"));
  EXPECT_EQ(change, R"(removed_fields: "C" cleared_fields: "C")");
  EXPECT_THAT(State(), testing::Contains("N,1,,10"));
}

TEST_F(ChangeTest, AFieldThatASubscriptionSelectsOnCannotBeDropped) {
  Begin(Where("a", "b"));
  EXPECT_EQ(Redefine({kKey, kFigure}, "drop_fields: 'C'"),
            "INCOMPATIBLE_CHANGE");
  EXPECT_THAT(State(), ElementsAre("N,1,a,10", "N,2,b,20"));
}

TEST_F(ChangeTest, MorePlacesConvertTheBacklogAndTheStateWithoutAReload) {
  Begin();
  ASSERT_TRUE(Push("s", {",1,a,11"}).ok());
  ASSERT_EQ(
      Redefine({kKey, kText,
                "fields { name: 'Q' type: 'decimal(21,2)' key_figure: true }"}),
      "OK");
  ASSERT_TRUE(Push("s", {",2,b,20.00", ",3,c,30.25"}).ok());
  EXPECT_THAT(PullChange(), ElementsAre("X,1,a,-10.00", ",1,a,11.00",
                                        "X,3,c,-30.00", ",3,c,30.25"));
  EXPECT_EQ(change, "");
}

TEST_F(ChangeTest, AValuePassesThroughEveryTypeThatItsFieldHasHad) {
  const auto with = [](const std::string& type) {
    return Lines{kKey, kText, kFigure,
                 "fields { name: 'E' type: '" + type + "' }"};
  };
  Begin();
  ASSERT_EQ(Redefine(with("int")), "OK");
  ASSERT_TRUE(Push("s", {",1,a,10,5"}).ok());
  ASSERT_EQ(Pull("dwh").size(), 2);
  ASSERT_EQ(Redefine(with("decimal(21,2)")), "OK");
  ASSERT_EQ(Redefine(with("text")), "OK");
  EXPECT_THAT(PullChange(), ElementsAre("X,1,a,-10,", ",1,a,10,5.00"));
  EXPECT_EQ(change, R"(cleared_fields: "E")");
}

TEST_F(ChangeTest, ValuesThatCannotBeConvertedAreRefilledAndReloaded) {
  Begin();
  ASSERT_TRUE(Push("s", {",1,a,11"}).ok());
  const v1::Request open = Open("dwh").value();
  const Lines fields = {kKey, "fields { name: 'C' type: 'int' }", kFigure};
  EXPECT_EQ(Redefine(fields), "INCOMPATIBLE_CHANGE");
  ASSERT_EQ(Redefine(fields, "allow_refill: true"), "OK");
  Restart();
  EXPECT_THAT(Read(open).value(), IsEmpty());
  ASSERT_TRUE(Acknowledge(open).ok());
  EXPECT_THAT(PullChange(), ElementsAre("AWAITS_SETUP"));

  EXPECT_EQ(Outcome(Snapshot({",1,5,10"}, "since: 1")), "STALE_SNAPSHOT");
  ASSERT_TRUE(Push("s", {",2,7,21"}).ok());
  ASSERT_TRUE(Snapshot({",1,5,11", ",2,6,20"}, "since: 2").ok());
  EXPECT_THAT(PullChange(), ElementsAre("N,1,5,11", "N,2,7,21"));
  EXPECT_EQ(change, "replaces_rows: true");
}

TEST_F(ChangeTest, ATargetOfSumsIsReloadedWhenItIsToHoldRows) {
  Begin();
  ASSERT_EQ(Alter("sources { source: 's' images: IMAGE_FORM_ADDITIVE }"), "OK");
  ASSERT_TRUE(Push("s", {",1,a,0", "D,2,,"}).ok());
  ASSERT_THAT(PullChange(), ElementsAre("A,1,a,-10", "A,2,b,-20"));
  ASSERT_EQ(Alter(Of("s")), "OK");
  EXPECT_THAT(PullChange(), ElementsAre("N,1,a,0", "N,3,c,30"));
  EXPECT_EQ(change, "replaces_rows: true");
}

TEST_F(ChangeTest, AfterImagesFromBeforeTheStateNeverPassForFullImages) {
  ASSERT_TRUE(Apply("s", "AIMD").ok());
  ASSERT_TRUE(Push("s", {",1,a,10"}).ok());
  ASSERT_TRUE(Subscribe("dwh", "sources { source: 's' }").ok());
  ASSERT_EQ(Pull("dwh").size(), 1);
  ASSERT_TRUE(Push("s", {",1,a,11"}).ok());
  ASSERT_TRUE(Apply("s", "AIMD", "keep_state: true").ok());
  ASSERT_EQ(Alter(Of("s")), "OK");
  EXPECT_THAT(PullChange(), ElementsAre("AWAITS_SETUP"));
  ASSERT_TRUE(Stream("s", {",1,a,11"}, "setup { sources: 's' }").ok());
  EXPECT_THAT(PullChange(), ElementsAre("N,1,a,11"));
  EXPECT_EQ(change, "replaces_rows: true");
}

TEST_F(ChangeTest, ANamedLuwIsStillADuplicateAfterItsFieldsHaveChanged) {
  Begin();
  const auto old = FromText<v1::DataSource>(absl::StrCat(kKey, kText, kFigure));
  const auto schema =
      std::make_shared<const Schema>(FromWire(old.fields()).value());
  RecordBatch batch(schema);
  batch.Add(RecordMode::kAfter,
            std::vector<Value>{Int128{1}, std::string_view("a"), Int128{11}});
  auto push =
      FromText<v1::PushRequest>("luw { name: 'n' records { source: 's' } }");
  v1::Columns& columns =
      *push.mutable_luw()->mutable_records(0)->mutable_columns();
  columns.set_schema_id(schema->id());
  columns.set_package(EncodePackage(batch));
  ASSERT_TRUE(Push(push).ok());

  const std::string renamed =
      "fields { name: 'D' type: 'text' renamed_from: 'C' }";
  ASSERT_EQ(Redefine({kKey, renamed, kFigure}), "OK");
  v1::PushRequest under_new_names = push;
  *under_new_names.mutable_luw()->mutable_records(0) =
      ToRecords("s", {",1,a,11"}, {"K", "D", "Q"});
  EXPECT_TRUE(Push(under_new_names).value().duplicate());
  ASSERT_EQ(
      Redefine(
          {kKey, "fields { name: 'Q' type: 'decimal(21,2)' key_figure: true }"},
          "drop_fields: 'D'"),
      "OK");
  EXPECT_TRUE(Push(push).value().duplicate());
}

TEST_F(ChangeTest, ASnapshotsSelectionNeverPassesToAnotherField) {
  Begin();
  ASSERT_EQ(
      Redefine({kKey, kText, kFigure, "fields { name: 'E' type: 'text' }"}),
      "OK");
  ASSERT_TRUE(Push("s", {",2,b,20,a"}).ok());
  const auto upload = engine().BeginUpload(FromText<v1::UploadHeader>(
      "snapshot { sources: 's' " + Where("a", "a") + " }"));
  ASSERT_TRUE((*upload)->Add(ToRecords("s", {",1,a,10,"})).ok());
  ASSERT_EQ(
      Redefine({kKey, "fields { name: 'E' type: 'text' renamed_from: 'C' }",
                kFigure,
                "fields { name: 'C' type: 'text' renamed_from: 'E' }"}),
      "OK");
  EXPECT_EQ(Outcome(Commit(**upload)), "STALE_SNAPSHOT");
  EXPECT_THAT(State(), testing::Contains("N,2,b,20,a"));
}

}  // namespace
}  // namespace deltaq::server
