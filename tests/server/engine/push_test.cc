#include "server/format/keys.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

using Fault = storage::MemoryStore::Fault;

class PushTest : public EngineTest {
 protected:
  void SetUp() override {
    rig.limits.step_bytes = 4096;
    Restart();
    ASSERT_TRUE(Apply("s", "ADDD", "retention {}").ok());
    ASSERT_TRUE(Subscribe("dwh", "s").ok());
  }

  void FailNextCommit(Fault fault) {
    rig.store.set_commit_hook([this, fault](const storage::WriteBatch&) {
      rig.store.set_commit_hook(nullptr);
      return fault;
    });
  }
};

constexpr const char* kFirstLuw = R"(sequence { producer: "p" number: 1 })";

TEST_F(PushTest, ARefusedLuwTakesNoPositionAndAnEmptyOneDoes) {
  EXPECT_EQ(Push("s", {})->position(), 1);
  const auto refused = Push("s", {"A,1,a,1", "A,2,a,x"});
  EXPECT_THAT(refused.status().ToString(), HasSubstr("record 2, field Q"));
  EXPECT_EQ(Push("s", {"A,1,a,1"})->position(), 2);
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,1,a,1"));
}

TEST_F(PushTest, ALuwOverTwoDataSourcesIsStoredWholeOrNotAtAll) {
  ASSERT_TRUE(Apply("t", "ABR", "keep_state: true").ok());
  v1::PushRequest request;
  *request.mutable_luw()->add_records() = ToRecords("s", {"A,1,a,1"});
  *request.mutable_luw()->add_records() =
      ToRecords("t", {"N,1,a,1", "R,2,a,-1"});
  EXPECT_EQ(Outcome(Push(request)), "MISMATCH");
  EXPECT_THAT(Peek("s"), IsEmpty());
  EXPECT_EQ(SourceStatus("t").state_rows(), 0);
}

TEST_F(PushTest, ALuwOverTwoDataSourcesCountsOnceInABacklog) {
  ASSERT_TRUE(Apply("t", "ADDD").ok());
  ASSERT_TRUE(
      Subscribe("both", R"(sources { source: "t" } sources { source: "s" })")
          .ok());
  ASSERT_TRUE(Subscribe("one", "t").ok());
  ASSERT_THAT(Pull("both"), IsEmpty());
  v1::PushRequest request;
  *request.mutable_luw()->add_records() = ToRecords("s", {"A,1,a,1"});
  *request.mutable_luw()->add_records() = ToRecords("t", {"A,2,a,2"});
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(Push(request).ok());
  }
  EXPECT_THAT(Pull("both", "max_luws: 1"), ElementsAre("A,2,a,2", "A,1,a,1"));
  EXPECT_EQ(SubscriptionStatus("both").pending().luws(), 2);
  EXPECT_EQ(SubscriptionStatus("both").pending().records(), 4);
  EXPECT_EQ(SubscriptionStatus("one").pending().luws(), 3);
}

TEST_F(PushTest, ARetryAfterLoadPurgeAndRestartGetsTheFirstPosition) {
  ASSERT_EQ(Push("s", {"A,1,a,5"}, kFirstLuw)->position(), 1);
  ASSERT_THAT(Pull("dwh"), ElementsAre("A,1,a,5"));
  ASSERT_EQ(Purge().removed().records(), 1);
  Restart();
  const auto retry = Push("s", {"A,1,a,5"}, kFirstLuw);
  EXPECT_EQ(retry->position(), 1);
  EXPECT_TRUE(retry->duplicate());
  EXPECT_THAT(Pull("dwh"), IsEmpty());
}

TEST_F(PushTest, AnUnknownOutcomeClosesTheEngineAndTheRetrySettlesIt) {
  for (const Fault fault : {Fault::kUnknownWritten, Fault::kUnknownLost}) {
    const std::string named = fault == Fault::kUnknownLost
                                  ? R"(luw { name: "lost" })"
                                  : R"(luw { name: "written" })";
    FailNextCommit(fault);
    EXPECT_EQ(Outcome(Push("s", {"A,1,a,5"}, named)), "UNAVAILABLE");
    EXPECT_TRUE(engine().closed());
    EXPECT_EQ(Outcome(Open("dwh")), "UNAVAILABLE");
    Restart();
    EXPECT_EQ(Push("s", {"A,1,a,5"}, named)->duplicate(),
              fault == Fault::kUnknownWritten);
  }
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,1,a,5", "A,1,a,5"));
}

TEST_F(PushTest, ALateCopyOfAnAnsweredLuwIsNeverStored) {
  ASSERT_EQ(Outcome(Push("later", {"A,1,a,5"}, kFirstLuw)), "UNKNOWN_SOURCE");
  ASSERT_TRUE(Apply("later", "ADDD").ok());
  EXPECT_EQ(Outcome(Push("later", {"A,1,a,5"}, kFirstLuw)), "UNKNOWN_SOURCE");
  ASSERT_TRUE(
      Push("s", {},
           R"(sequence { producer: "p" number: 2 lowest_unanswered: 2 })")
          .ok());
  EXPECT_EQ(Outcome(Push("later", {"A,1,a,5"}, kFirstLuw)), "STALE_SEQUENCE");
}

TEST_F(PushTest, ALateCopyOfARefusedUploadGetsTheFirstAnswer) {
  ASSERT_EQ(Outcome(Stream("later", {"A,1,a,5"}, kFirstLuw)), "UNKNOWN_SOURCE");
  ASSERT_TRUE(Apply("later", "ADDD").ok());
  Restart();
  EXPECT_EQ(Outcome(Stream("later", {"A,1,a,5"}, kFirstLuw)), "UNKNOWN_SOURCE");
  EXPECT_EQ(Outcome(Push("later", {"A,1,a,5"}, kFirstLuw)), "UNKNOWN_SOURCE");
  EXPECT_THAT(Peek("later"), IsEmpty());
}

TEST_F(PushTest, AnUploadRefusedAtItsCommitIsRefusedAgain) {
  ASSERT_TRUE(Apply("t", "ABR", "keep_state: true").ok());
  ASSERT_EQ(Outcome(Stream("t", {"R,1,a,-5"}, kFirstLuw)), "MISMATCH");
  ASSERT_TRUE(Push("t", {"N,1,a,5"}).ok());
  EXPECT_EQ(Outcome(Stream("t", {"R,1,a,-5"}, kFirstLuw)), "MISMATCH");
  EXPECT_EQ(SourceStatus("t").state_rows(), 1);
}

TEST_F(PushTest, ANameStandsForItsContentWhateverTheRoute) {
  const Lines lines = {"A,1,a,5", "A,2,,6"};
  ASSERT_EQ(Push("s", lines, R"(luw { name: "doc" })")->position(), 1);
  ASSERT_TRUE(Apply("s", "ADDD", R"(fields { name: "E" type: "text" })").ok());
  EXPECT_EQ(Stream("s", {"A,1,a,5,", "A,2,,6,"}, R"(name: "doc")")->position(),
            1);
  EXPECT_EQ(Outcome(Stream("s", {"A,2,,6,", "A,1,a,5,"}, R"(name: "doc")")),
            "NAME_REUSED");
}

TEST_F(PushTest, ANameIsRememberedForItsWindowAndThenForgotten) {
  ASSERT_TRUE(Push("s", {"A,1,a,5"}, R"(luw { name: "doc" })").ok());
  for (int day = 1; day <= 10; ++day) {
    rig.now += absl::Hours(24);
    ASSERT_TRUE(
        Push("s", {}, "luw { name: '" + std::to_string(day) + "' }").ok());
    ASSERT_TRUE(engine().Tick().ok());
    if (day == 7) {
      EXPECT_TRUE(
          Push("s", {"A,1,a,5"}, R"(luw { name: "doc" })")->duplicate());
    }
  }
  EXPECT_FALSE(Push("s", {"A,1,a,5"}, R"(luw { name: "doc" })")->duplicate());
}

TEST_F(PushTest, LuwsThatWaitTogetherShareOneCommitAndOneEntry) {
  int commits = 0;
  rig.store.set_commit_hook([&](const storage::WriteBatch&) {
    for (int i = 0; commits == 0 && i < 20; ++i) {
      v1::PushRequest request;
      *request.mutable_luw()->add_records() = ToRecords("s", {"A,2,a,1"});
      engine().Push(request,
                    [](const auto& reply) { EXPECT_TRUE(reply.ok()); });
    }
    ++commits;
    return Fault::kNone;
  });
  ASSERT_TRUE(Push("s", {"A,1,a,1"}).ok());
  EXPECT_EQ(commits, 2);
  rig.store.set_commit_hook(nullptr);
  EXPECT_EQ(rig.KeysUnder("le").size(), 2);
  EXPECT_EQ(Pull("dwh").size(), 21);
}

TEST_F(PushTest, AnUploadIsInvisibleUntilItsCommitAndLetsSmallPushesPass) {
  const auto upload = engine().BeginUpload({}).value();
  ASSERT_TRUE(upload->Add(ToRecords("s", Lines(500, "A,1,a,1"))).ok());
  ASSERT_EQ(Push("s", {"A,2,a,2"})->position(), 1);
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,2,a,2"));
  EXPECT_EQ(Commit(*upload)->position(), 2);
  EXPECT_EQ(Pull("dwh"), Lines(500, "A,1,a,1"));
}

TEST_F(PushTest, AnAbandonedUploadLeavesNothingBehind) {
  for (const bool crash : {false, true}) {
    auto upload = engine().BeginUpload({}).value();
    ASSERT_TRUE(upload->Add(ToRecords("s", Lines(500, "A,1,a,1"))).ok());
    ASSERT_TRUE(Push("s", {}).ok());  // Syncs the staged records.
    if (crash) {
      Restart();
    }
    upload.reset();
    rig.RunTasks();
    EXPECT_THAT(rig.KeysUnder("l"), IsEmpty());
  }
}

TEST_F(PushTest, AFullDiskRefusesPushesNamesTheHolderAndLetsConsumersGoOn) {
  ASSERT_TRUE(Push("s", {"A,1,a,5"}).ok());
  rig.store.set_space({.level = storage::Space::Level::kFull});
  const auto refused = Push("s", {"A,1,a,5"});
  EXPECT_EQ(Outcome(refused), "DISK_FULL");
  EXPECT_THAT(refused.status().ToString(), HasSubstr("Subscription dwh"));
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,1,a,5"));
  rig.store.set_space({});
  EXPECT_EQ(Push("s", {"A,1,a,5"})->position(), 2);
}

TEST_F(PushTest, WorkBeyondTheByteBudgetIsPushedBack) {
  ByteBudget::Lease others = rig.budget.TryLease(size_t{48} << 20);
  const ByteBudget::Lease rest = rig.budget.TryLease(size_t{16} << 20);
  EXPECT_EQ(Outcome(Push("s", {"A,1,a,5"})), "OVERLOADED");
  others.reset();
  EXPECT_TRUE(Push("s", {"A,1,a,5"}).ok());
  EXPECT_EQ(rig.budget.used(), size_t{16} << 20);
}

TEST_F(PushTest, OfTwoExtractorRunsFromOnePointerOnlyTheFirstIsStored) {
  const std::string run =
      R"(luw { extractor { source: "s" job: "j" pointer: "7" ledger_entry: "a.csv" } })";
  ASSERT_TRUE(Push("s", {"A,1,a,5"}, run).ok());
  EXPECT_EQ(Outcome(Push("s", {"A,1,a,5"}, run)), "POINTER_MOVED");
  Restart();
  const auto job = engine().GetExtractor(FromText<v1::GetExtractorRequest>(
      R"(source: "s" job: "j" ledger_entries: ["a.csv", "b.csv"])"));
  EXPECT_EQ(job->extractor().pointer(), "7");
  EXPECT_THAT(job->in_ledger(), ElementsAre(true, false));
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,1,a,5"));
}

}  // namespace
}  // namespace deltaq::server
