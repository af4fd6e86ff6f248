#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

// What is pushed onto the stored row 1,a,5, and what that queues.
struct CompletionCase {
  const char* process;
  Lines pushed;
  Lines queued;
  // With on_mismatch = "correct", where that differs.
  std::optional<Lines> corrected;
};

const Lines kRefused = {"MISMATCH"};

// clang-format off
const CompletionCase kCompletions[] = {
    {"AIMD", {",1,a,5"},              {}},
    {"AIMD", {",1,b,7"},              {"X,1,a,-5", ",1,b,7"}},
    {"AIMD", {",2,b,7"},              {"N,2,b,7"}},
    {"AIMD", {"D,1,,"},               {"R,1,a,-5"}},
    {"AIMD", {"D,2,,"},               {}},
    {"AIMD", {"D,1,,", ",1,a,5"},     {"R,1,a,-5", "N,1,a,5"}},
    {"ADDD", {"A,1,b,2"},             {"X,1,a,-5", ",1,b,7"}},
    {"ADDD", {"A,1,a,"},              {}},
    {"ADDD", {"A,2,b,2"},             {"N,2,b,2"}},
    {"ADDD", {"A,1,a,9223372036854775807"}, {"INVALID_RECORD"}},
    {"NEWD", {"N,1,a,5"},             {}},
    {"NEWD", {"N,1,a,6"},             kRefused, Lines{"X,1,a,-5", ",1,a,6"}},
    {"ABR",  {"X,1,a,-5", ",1,b,7"},  {"X,1,a,-5", ",1,b,7"}},
    {"ABR",  {"X,1,a,-5", ",1,a,5"},  {}},
    {"ABR",  {"R,1,a,-5"},            {"R,1,a,-5"}},
    {"ABR",  {",2,b,7"},              {"N,2,b,7"}},
    {"ABR",  {"X,1,a,-4", ",1,b,7"},  kRefused, Lines{"X,1,a,-5", ",1,b,7"}},
    {"ABR",  {"X,2,a,-4", ",2,b,7"},  kRefused, Lines{"N,2,b,7"}},
    {"ABR",  {",1,b,7"},              kRefused, Lines{"X,1,a,-5", ",1,b,7"}},
    {"ABR",  {"R,1,b,-5"},            kRefused, Lines{"R,1,a,-5"}},
    {"ABR",  {"R,2,a,-5"},            kRefused, Lines{}},
};
// clang-format on

// The case, whether mismatches are corrected, and whether the LUW is streamed.
class CompletionTest : public StateTest,
                       public testing::WithParamInterface<
                           std::tuple<CompletionCase, bool, bool>> {};

TEST_P(CompletionTest, QueuesFullImages) {
  const auto& [completion, correct, streamed] = GetParam();
  Create(completion.process, correct ? "on_mismatch: ON_MISMATCH_CORRECT" : "");
  ASSERT_TRUE(Push("s", {",1,a,5"}).ok());
  ASSERT_THAT(Pull("dwh"), ElementsAre("N,1,a,5"));
  const auto pushed =
      streamed ? Stream("s", completion.pushed) : Push("s", completion.pushed);
  const bool corrects = correct && completion.corrected;
  EXPECT_EQ(pushed.ok() ? Pull("dwh") : Lines{Outcome(pushed)},
            corrects ? *completion.corrected : completion.queued)
      << completion.process << " " << completion.pushed[0];
  EXPECT_EQ(SourceStatus("s").corrected_mismatches(), corrects ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(Every, CompletionTest,
                         testing::Combine(testing::ValuesIn(kCompletions),
                                          testing::Bool(), testing::Bool()));

TEST_F(StateTest, ReturnsAreShownAsPushedAndDeliveredWithTheirSigns) {
  Create("ABR", "", "inversion: true");
  const Lines pushed = {"U,1,a,10", "W,1,a,10", "U,1,a,7", "V,1,a,7"};
  ASSERT_TRUE(Push("s", pushed).ok());
  EXPECT_EQ(Peek("s", "page_size: 1"), pushed);
  EXPECT_THAT(Pull("dwh"),
              ElementsAre("N,1,a,-10", "X,1,a,10", ",1,a,-7", "R,1,a,7"));
}

TEST_F(StateTest, ABeforeImageMayCarryAFieldThatIsNewerThanItsRow) {
  Create("ABR");
  ASSERT_TRUE(Push("s", {"N,1,a,5"}).ok());
  ASSERT_TRUE(
      Apply("s", "ABR", "keep_state: true fields { name: 'E' type: 'text' }")
          .ok());
  ASSERT_TRUE(Push("s", {"X,1,a,-5,e", ",1,a,6,e"}).ok());
  EXPECT_THAT(Pull("dwh"), ElementsAre("N,1,a,5,", "X,1,a,-5,", ",1,a,6,e"));
  EXPECT_EQ(Outcome(Push("s", {"R,1,a,-6,f"})), "MISMATCH");
}

TEST_F(StateTest, AnInitHoldsOnePositionWhilePushesChangeItsRows) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", NumberedRows(40)).ok());
  ASSERT_TRUE(Subscribe("late", "s").ok());
  std::optional<v1::Request> init;
  engine().Open(FromText<v1::OpenRequest>("subscription: 'late'"),
                [&](const auto& reply) { init = reply->request(); });
  rig.RunTask();
  ASSERT_FALSE(init);
  EXPECT_EQ(SubscriptionStatus("late").open_request().state(),
            v1::REQUEST_STATE_PREPARING);
  const Lines changes = {",1,b,2", ",39,b,2", ",39,b,3", "D,40,,", ",41,b,2"};
  ASSERT_TRUE(Push("s", changes).ok());
  Restart();
  EXPECT_EQ(Pull("late"), NumberedRows(40));
  EXPECT_EQ(Pull("late"), changes);
}

TEST_F(StateTest, AReversalRestoresTheRowsOnceUnlessTheyHaveChangedAgain) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,a,1", ",2,a,2"}).ok());
  ASSERT_TRUE(Stream("s", {",1,b,5", "D,2,,", ",3,b,5", ",1,b,6"}).ok());
  EXPECT_EQ(Outcome(Reverse("s", 1)), "NOT_REVERSIBLE");
  EXPECT_EQ(Outcome(Reverse("s", 9)), "UNKNOWN_LUW");
  EXPECT_EQ(Reverse("s", 2)->position(), 3);
  EXPECT_THAT(State(), ElementsAre("N,1,a,1", "N,2,a,2"));
  EXPECT_EQ(Outcome(Reverse("s", 2)), "ALREADY_REVERSED");
}

TEST_F(StateTest, AnAdditiveLuwCanAlwaysBeReversedAndAPlainAfterImageNever) {
  Create("ADDD");
  ASSERT_TRUE(Push("s", {"A,1,a,5"}).ok());
  ASSERT_TRUE(Push("s", {"A,1,b,2"}).ok());
  ASSERT_TRUE(Reverse("s", 1).ok());
  EXPECT_THAT(State(), ElementsAre("N,1,b,2"));
  ASSERT_TRUE(Apply("plain", "AIM").ok());
  EXPECT_EQ(Outcome(Reverse("plain", Push("plain", {",1,a,1"})->position())),
            "NOT_REVERSIBLE");
}

TEST_F(StateTest, AKeysHistoryTellsWhoHasConfirmedEachChange) {
  Create("AIM");
  ASSERT_TRUE(Push("s", {",1,a,1", ",2,a,2"}, "luw { name: 'doc' }").ok());
  ASSERT_EQ(Pull("dwh").size(), 2);
  ASSERT_TRUE(Push("s", {",2,a,3"}).ok());
  EXPECT_THAT(Peek("s", "key: '2'"),
              ElementsAre("N,2,a,2", "X,2,a,-2", ",2,a,3"));
  const auto history = engine().ListRecords(
      FromText<v1::ListRecordsRequest>("source: 's' key: '2'"));
  EXPECT_EQ(history->records(0).luw_name(), "doc");
  EXPECT_THAT(history->records(0).confirmed_by(), ElementsAre("dwh"));
  EXPECT_EQ(history->records(2).position(), 2);
  EXPECT_THAT(history->records(2).confirmed_by(), IsEmpty());
}

}  // namespace
}  // namespace deltaq::server
