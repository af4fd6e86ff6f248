#include "absl/strings/str_split.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

class RequestTest : public EngineTest {
 protected:
  void SetUp() override {
    rig.limits.step_bytes = 256;
    Restart();
    ASSERT_TRUE(Apply("s", "ADDD").ok());
    ASSERT_TRUE(Subscribe("dwh", "s").ok());
  }

  void PushNumbers(int first, int last) {
    for (int i = first; i <= last; ++i) {
      ASSERT_TRUE(Push("s", {"A," + std::to_string(i) + ",a,1"}).ok());
    }
  }

  absl::Status Rewind(const std::string& to) {
    return engine()
        .Rewind(FromText<v1::RewindRequest>("subscription: 'dwh' " + to))
        .status();
  }

  // An Open gives the mode and attempt of its request. Other steps give "OK".
  std::string Do(const std::string& step) {
    if (step == "read") {
      return Outcome(Read(latest));
    }
    if (step == "ack") {
      return Outcome(Acknowledge(latest));
    }
    if (step == "ack-earlier") {
      return Outcome(Acknowledge(earlier));
    }
    if (step == "fail") {
      return Outcome(engine().Fail(FromText<v1::FailRequest>(
          "subscription: 'dwh' message: 'no' request: " +
          std::to_string(latest.id()))));
    }
    if (step == "reset") {
      return Outcome(
          engine().Reset(FromText<v1::ResetRequest>("subscription: 'dwh'")));
    }
    if (step == "push") {
      return Outcome(Push("s", {"A,1,a,1"}));
    }
    if (step == "restart") {
      Restart();
      return "OK";
    }
    const auto request =
        Open("dwh", step == "auto" ? "" : "mode: REQUEST_MODE_" + step);
    if (!request.ok() || request->id() == 0) {
      return request.ok() ? "nothing" : Outcome(request);
    }
    earlier = std::exchange(latest, *request);
    return v1::RequestMode_Name(latest.mode()).substr(13) + "#" +
           std::to_string(latest.attempt());
  }

  v1::Request latest = FromText<v1::Request>("subscription: 'dwh'");
  v1::Request earlier;
};

struct Transition {
  const char* before;
  const char* step;
  const char* result;
};

#define INITIALIZED "INIT read ack push "

// clang-format off
const Transition kTransitions[] = {
    {"",                                       "auto",         "INIT#1"},
    {"",                                       "INIT",         "INIT#1"},
    {"",                                       "INIT_NO_DATA", "INIT_NO_DATA#1"},
    {"",                                       "DELTA",        "NEEDS_INIT"},
    {"",                                       "REPEAT",       "UNKNOWN_REQUEST"},
    {"",                                       "FULL",         "FULL#1"},
    {"",                                       "ack",          "UNKNOWN_REQUEST"},
    {"FULL read ack",                          "DELTA",        "NEEDS_INIT"},
    {"INIT_NO_DATA",                           "ack",          "OK"},
    {"INIT",                                   "auto",         "INIT#2"},
    {"INIT",                                   "INIT",         "REQUEST_OPEN"},
    {"INIT",                                   "INIT_NO_DATA", "REQUEST_OPEN"},
    {"INIT",                                   "DELTA",        "REQUEST_OPEN"},
    {"INIT",                                   "REPEAT",       "INIT#2"},
    {"INIT",                                   "FULL",         "FULL#1"},
    {"INIT",                                   "ack",          "NOT_DELIVERED"},
    {"INIT",                                   "fail",         "OK"},
    {"INIT restart",                           "auto",         "INIT#2"},
    {"INIT read restart",                      "ack",          "OK"},
    {"INIT read ack",                          "auto",         "nothing"},
    {"INIT read ack",                          "DELTA",        "nothing"},
    {"INIT read ack",                          "INIT",         "ALREADY_INITIALIZED"},
    {"INIT read ack",                          "INIT_NO_DATA", "ALREADY_INITIALIZED"},
    {"INIT read ack",                          "REPEAT",       "INIT#2"},
    {"INIT read ack",                          "ack",          "OK"},
    {"INIT read ack",                          "fail",         "REQUEST_CLOSED"},
    {"INIT read ack reset",                    "auto",         "INIT#1"},
    {"INIT read ack reset",                    "DELTA",        "NEEDS_INIT"},
    {"INIT read reset",                        "ack",          "REQUEST_CLOSED"},
    {INITIALIZED,                              "auto",         "DELTA#1"},
    {INITIALIZED "FULL",                       "DELTA",        "DELTA#1"},
    {INITIALIZED "FULL read ack",              "DELTA",        "DELTA#1"},
    {INITIALIZED "DELTA",                      "DELTA",        "REQUEST_OPEN"},
    {INITIALIZED "DELTA",                      "ack-earlier",  "OK"},
    {INITIALIZED "DELTA fail",                 "ack",          "NOT_DELIVERED"},
    {INITIALIZED "DELTA fail",                 "DELTA",        "REQUEST_OPEN"},
    {INITIALIZED "DELTA fail restart",         "auto",         "DELTA#2"},
    {INITIALIZED "DELTA read fail",            "ack",          "OK"},
    {INITIALIZED "DELTA read REPEAT",          "ack-earlier",  "STALE_ATTEMPT"},
    {INITIALIZED "DELTA read REPEAT",          "ack",          "OK"},
    {INITIALIZED "DELTA read ack",             "ack-earlier",  "OK"},
    {INITIALIZED "DELTA read ack",             "REPEAT",       "DELTA#2"},
    {INITIALIZED "DELTA read ack REPEAT",      "DELTA",        "nothing"},
    {INITIALIZED "DELTA read ack REPEAT push", "auto",         "DELTA#1"},
};
// clang-format on

class TransitionTest : public RequestTest,
                       public testing::WithParamInterface<Transition> {};

TEST_P(TransitionTest, GivesItsResult) {
  PushNumbers(1, 1);
  const Lines steps = absl::StrSplit(GetParam().before, ' ', absl::SkipEmpty());
  for (const std::string& step : steps) {
    ASSERT_THAT(Do(step), testing::AnyOf("OK", HasSubstr("#"))) << step;
  }
  EXPECT_EQ(Do(GetParam().step), GetParam().result)
      << GetParam().step << " after " << GetParam().before;
}

INSTANTIATE_TEST_SUITE_P(Every, TransitionTest,
                         testing::ValuesIn(kTransitions));

TEST_F(RequestTest, ALimitedDeltaLeavesTheRestForTheNext) {
  ASSERT_THAT(Pull("dwh"), IsEmpty());
  PushNumbers(1, 30);
  EXPECT_EQ(Pull("dwh", "max_luws: 10").size(), 10);
  EXPECT_EQ(SubscriptionStatus("dwh").pending().luws(), 20);
  EXPECT_THAT(Pull("dwh", "max_records: 1"), ElementsAre("A,11,a,1"));
  EXPECT_THAT(Pull("dwh", "through: 12"), ElementsAre("A,12,a,1"));
  EXPECT_THAT(Pull("dwh", "through: 12"), IsEmpty());
  EXPECT_EQ(Pull("dwh").size(), 18);
}

TEST_F(RequestTest, ReadingResumesAfterAnyPackageAcrossARestart) {
  PushNumbers(1, 9);
  ASSERT_TRUE(Stream("s", Lines(40, "A,0,streamed,2")).ok());
  ASSERT_TRUE(Push("s", Lines(40, "A,0,pushed,3")).ok());
  const v1::Request request = Open("dwh").value();
  const Lines all = Read(request).value();
  ASSERT_EQ(all.size(), 89);
  std::vector<v1::ReadResponse> packages;
  for (const auto delivery = BeginRead(request).value();
       const auto package = delivery->Next().value();) {
    if (package->has_records()) {
      packages.push_back(*package);
    }
  }
  ASSERT_GT(packages.size(), 10);
  Restart();
  auto rest = all.begin();
  for (const v1::ReadResponse& package : packages) {
    rest += package.records().rows().rows_size();
    EXPECT_EQ(Read(request, package.cursor()).value(), Lines(rest, all.end()));
  }
  EXPECT_EQ(Outcome(Read(request, "1.2")), "INVALID_ARGUMENT");
}

TEST_F(RequestTest, OnlyAnExplicitRepeatTakesOverFromAReader) {
  PushNumbers(1, 30);
  const auto reader = BeginRead(Open("dwh").value()).value();
  ASSERT_TRUE(reader->Next().ok());
  EXPECT_EQ(Do("auto"), "READER_ACTIVE");
  EXPECT_EQ(Do("REPEAT"), "INIT#2");
  EXPECT_EQ(Outcome(reader->Next()), "STALE_ATTEMPT");
}

TEST_F(RequestTest, ARetriedOpenGetsTheSameAttempt) {
  const v1::Request first =
      Open("dwh", "mode: REQUEST_MODE_INIT call_id: 'c'").value();
  const v1::Request retry =
      Open("dwh", "mode: REQUEST_MODE_INIT call_id: 'c'").value();
  EXPECT_EQ(retry.id(), first.id());
  EXPECT_EQ(retry.attempt(), 1);
}

TEST_F(RequestTest, AnEmptyPollWritesNothingAndAPushWakesTheWatcher) {
  ASSERT_THAT(Pull("dwh"), IsEmpty());
  int wakes = 0;
  const auto watch = Watch("dwh", [&] { ++wakes; });
  rig.store.set_commit_hook([](const storage::WriteBatch&) {
    ADD_FAILURE() << "a commit";
    return storage::MemoryStore::Fault::kNone;
  });
  EXPECT_EQ(Do("DELTA"), "nothing");
  rig.store.set_commit_hook(nullptr);
  EXPECT_EQ(wakes, 0);
  PushNumbers(1, 2);
  EXPECT_EQ(wakes, 1);
}

TEST_F(RequestTest, ADeposedOwnerNeverAnswersNothingNew) {
  ASSERT_THAT(Pull("dwh"), IsEmpty());
  ASSERT_TRUE(rig.store.ClaimSystem("default").ok());
  EXPECT_EQ(Do("DELTA"), "NOT_OWNER");
  EXPECT_TRUE(engine().closed());
}

TEST_F(RequestTest, RewindDeliversAgainAndCancelsTheOpenRequest) {
  const v1::Request init =
      Open("dwh", "mode: REQUEST_MODE_INIT_NO_DATA").value();
  ASSERT_TRUE(Acknowledge(init).ok());
  PushNumbers(1, 2);
  ASSERT_EQ(Pull("dwh", "max_luws: 1").size(), 1);
  const v1::Request open = Open("dwh").value();
  EXPECT_EQ(Outcome(Rewind("request: " + std::to_string(open.id()))),
            "INVALID_ARGUMENT");
  ASSERT_TRUE(Rewind("request: " + std::to_string(init.id())).ok());
  EXPECT_EQ(Outcome(Acknowledge(open)), "REQUEST_CLOSED");
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,1,a,1", "A,2,a,1"));
  rig.now += absl::Hours(8 * 24);
  ASSERT_EQ(Purge().removed().luws(), 2);
  EXPECT_EQ(Outcome(Rewind("request: " + std::to_string(init.id()))), "PURGED");
}

TEST_F(RequestTest, AConsumerAheadOfThePointerOrOfAnotherEpochIsRefused) {
  ASSERT_THAT(Pull("dwh"), IsEmpty());
  PushNumbers(1, 2);
  v1::Checkpoint held = Open("dwh").value().end();
  EXPECT_EQ(Outcome(Open("dwh", "checkpoint {" + held.DebugString() + "}")),
            "CHECKPOINT_CONFLICT");
  ASSERT_EQ(Pull("dwh").size(), 2);
  EXPECT_TRUE(Open("dwh", "checkpoint {" + held.DebugString() + "}").ok());
  held.set_epoch(held.epoch() + 2);
  EXPECT_EQ(Outcome(Open("dwh", "checkpoint {" + held.DebugString() + "}")),
            "CHECKPOINT_CONFLICT");
}

TEST_F(RequestTest, ARequestEndsBeforeTheFirstLuwThatWaitsForACollectiveRun) {
  ASSERT_TRUE(
      Apply("q", "ADDD",
            "update_mode: UPDATE_MODE_QUEUED collect_every { seconds: 60 }")
          .ok());
  ASSERT_TRUE(
      Subscribe("both", "sources { source: 's' } sources { source: 'q' }")
          .ok());
  ASSERT_TRUE(Push("q", {"A,0,q,1"}).ok());
  EXPECT_THAT(Pull("both"), ElementsAre("A,0,q,1"));  // An init collects first.
  PushNumbers(1, 1);
  ASSERT_TRUE(Push("q", {"A,0,q,2"}).ok());
  PushNumbers(2, 2);
  EXPECT_THAT(Pull("both"), ElementsAre("A,1,a,1"));
  EXPECT_EQ(SourceStatus("q").waiting().luws(), 1);
  rig.now += absl::Seconds(59);
  ASSERT_TRUE(engine().Tick().ok());
  EXPECT_THAT(Pull("both"), IsEmpty());
  rig.now += absl::Seconds(1);
  ASSERT_TRUE(engine().Tick().ok());
  EXPECT_THAT(Pull("both"), ElementsAre("A,2,a,1", "A,0,q,2"));
}

TEST_F(RequestTest, ARequestKeepsItsFieldsWhenTheSchemaChanges) {
  PushNumbers(1, 1);
  const v1::Request init = Open("dwh").value();
  ASSERT_TRUE(Apply("s", "ADDD", "fields { name: 'E' type: 'date' }").ok());
  ASSERT_TRUE(Push("s", {"A,2,a,1,2026-03-01"}).ok());
  EXPECT_THAT(Read(init).value(), ElementsAre("A,1,a,1"));
  EXPECT_THAT(Pull("dwh", "mode: REQUEST_MODE_FULL"),
              ElementsAre("A,1,a,1,", "A,2,a,1,2026-03-01"));
}

TEST_F(RequestTest, TheHistoryKeepsTheLatestRequestsNewestFirst) {
  rig.limits.request_history = 3;
  Restart();
  for (int i = 1; i <= 5; ++i) {
    PushNumbers(i, i);
    ASSERT_EQ(Pull("dwh").size(), 1);
  }
  auto call =
      FromText<v1::ListRequestsRequest>("subscription: 'dwh' page_size: 2");
  std::vector<uint64_t> ends;
  do {
    const v1::ListRequestsResponse page = engine().ListRequests(call).value();
    for (const v1::Request& request : page.requests()) {
      ends.push_back(request.end().position());
    }
    call.set_page_token(page.next_page_token());
  } while (!call.page_token().empty());
  EXPECT_THAT(ends, ElementsAre(5, 4, 3));
}

}  // namespace
}  // namespace deltaq::server
