// No commit grows with the data, and trouble of the store passes.

#include <algorithm>

#include "fmt/format.h"
#include "server/format/keys.h"
#include "tests/server/engine/pending_fixture.h"

namespace deltaq::server {
namespace {

using Fault = storage::MemoryStore::Fault;

// The state has 100 rows of 1,000 bytes, of which a commit may bring up eight.
class LargeRowsTest : public PendingTest {
 protected:
  void SetUp() override {
    rig.limits.max_commit_bytes = 8200;
    PendingTest::SetUp();
    Create("AIMD");
    ASSERT_TRUE(Stream("s", EachKey(",{}," + note + ",1")).ok());
    ASSERT_EQ(Pull("dwh").size(), 100);
  }

  static Lines EachKey(const std::string& pattern, int first = 1,
                       int last = 100) {
    Lines lines;
    for (int key = first; key <= last; ++key) {
      lines.push_back(fmt::format(fmt::runtime(pattern), key));
    }
    return lines;
  }

  const std::string note = std::string(1000, 'c');
};

TEST_F(LargeRowsTest, AShortLuwThatDeletesThemAllTakesTheStreamingRoute) {
  const Answer deleted = StartPush({{"s", EachKey("D,{},,")}});
  EXPECT_FALSE(deleted->has_value());
  rig.RunTasks();
  EXPECT_EQ(deleted->value()->queued_records(), 100);
  EXPECT_EQ(Pull("dwh"), EachKey("R,{}," + note + ",-1"));
  EXPECT_EQ(rig.budget.used(), 0);
}

TEST_F(LargeRowsTest, SoDoShortRecordsThatCopyOneRowAgainAndAgain) {
  const Answer changed = StartPush({{"s", EachKey(",1,=,{}", 2, 50)}});
  EXPECT_FALSE(changed->has_value());
  rig.RunTasks();
  EXPECT_EQ(changed->value()->queued_records(), 98);
  EXPECT_EQ(State().front(), "N,1," + note + ",50");
}

TEST_F(LargeRowsTest,
       TheLuwsOfAMessageThatIsTooMuchKeepTheirOrderAndAreStoredOnce) {
  const std::vector<Lines> luws = {
      {",1,first,2"}, EachKey("D,{},,"), {",x,bad,1"}, {",1,last,3"}};
  for (const bool is_copy : {false, true}) {
    const auto results =
        PushBatch(luws, "sequence { producer: 'p' number: 7 }")->results();
    ASSERT_EQ(results.size(), 4);
    EXPECT_EQ(results[0].stored().position(), 2);
    EXPECT_EQ(results[1].stored().position(), 3);
    EXPECT_TRUE(results[2].has_refused());
    EXPECT_EQ(results[3].stored().position(), 4);
    EXPECT_EQ(results[3].stored().duplicate(), is_copy);
    EXPECT_THAT(State(), ElementsAre("N,1,last,3"));
  }
}

TEST_F(LargeRowsTest, TheFirstHalfOfAMessageDoesNotCountAsUnanswered) {
  std::vector<Lines> luws(20'100, {",101,a,1"});
  luws.back() = EachKey("D,{},,", 1, 8);
  luws.front() = EachKey("D,{},,", 9, 16);
  const auto answer = PushBatch(luws, "sequence { producer: 'p' number: 1 }");
  ASSERT_EQ(Outcome(answer), "OK");
  EXPECT_EQ(answer->results().rbegin()->stored().position(), 20'101);
}

TEST_F(LargeRowsTest, TheirKeysAreFoundInSteps) {
  v1::FindKeysRequest request;
  *request.mutable_keys() = ToRecords("s", EachKey(",{},,", 51, 150));
  const auto found = rig.Await<v1::FindKeysResponse>([&](auto reply) {
                          engine().FindKeys(request, reply);
                        })
                         ->found();
  std::vector<bool> expected(50, true);
  expected.resize(100);
  EXPECT_THAT(found, testing::ElementsAreArray(expected));
}

TEST_F(LargeRowsTest, TheirChangeIsReversedInSteps) {
  const Lines before = State();
  const uint64_t position =
      Push("s", EachKey(",{},other" + note + ",2"))->position();
  EXPECT_EQ(Reverse("s", position)->queued_records(), 200);
  EXPECT_EQ(State(), before);
}

class BoundsTest : public PendingTest {
 protected:
  void TearDown() override { rig.store.set_commit_hook(nullptr); }

  // Runs tasks until the upload is committed and its rows are being applied.
  Answer StartApplying() {
    Answer answer = StartUpload("s", NumberedRows(100));
    while (SourceStatus("s").state_rows() == 0) {
      rig.RunTask();
    }
    return answer;
  }

  // A full request of a state, whose reader has left after one package.
  v1::Request LeaveFullHalfRead() {
    v1::Request full = Open("dwh", "mode: REQUEST_MODE_FULL").value();
    EXPECT_TRUE(BeginRead(full).value()->Next().ok());
    return full;
  }
};

TEST_F(BoundsTest, ACommitTakesOnOnlySoMuch) {
  rig.limits.max_commit_bytes = 60'000;
  Restart();
  ASSERT_TRUE(Apply("s", "AIMD").ok());
  std::vector<Answer> answers;
  int commits = 0;
  rig.store.set_commit_hook([&](const storage::WriteBatch&) {
    for (int i = commits++ == 0 ? 0 : 30; i < 30; ++i) {
      answers.push_back(
          StartPush({{"s", {",1," + std::string(9000, 'c') + ",1"}}}));
    }
    return Fault::kNone;
  });
  ASSERT_TRUE(Push("s", {",1,a,1"}).ok());
  EXPECT_EQ(answers.back()->value()->position(), 31);
  EXPECT_EQ(commits, 1 + 30 / 3);
}

TEST_F(BoundsTest, APurgeDeletesAfterItsCommitAndGoesOnAfterACrash) {
  Create("AIMD", "retention {}");
  ASSERT_TRUE(Stream("s", NumberedRows(100)).ok());
  ASSERT_EQ(Pull("dwh").size(), 100);
  Pause();
  int deleted_ranges = 0;
  rig.store.set_commit_hook([&](const storage::WriteBatch& batch) {
    deleted_ranges += std::ranges::count(
        batch.changes, storage::WriteBatch::Change::Kind::kDeleteRange,
        &storage::WriteBatch::Change::kind);
    return Fault::kNone;
  });
  ASSERT_EQ(engine().Purge({})->removed().records(), 100);
  EXPECT_EQ(deleted_ranges, 0);
  // What is left of the records is no longer there for anybody.
  std::string reversed;
  engine().Reverse(FromText<v1::ReverseRequest>("source: 's' position: 1"),
                   [&](const auto& reply) { reversed = Outcome(reply); });
  EXPECT_EQ(reversed, "UNKNOWN_LUW");
  EXPECT_THAT(Peek("s"), IsEmpty());
  rig.RunTask();
  Restart();
  EXPECT_GT(deleted_ranges, 5);
  EXPECT_THAT(rig.KeysUnder("l"), IsEmpty());
  EXPECT_THAT(rig.KeysUnder(keys::kDiscarded), IsEmpty());
}

TEST_F(BoundsTest, AWriteStallPausesALargeLuwAndIsTroubleUntilItPasses) {
  Create("AIMD");
  const Answer upload = StartApplying();
  rig.store.set_commit_hook(
      [](const storage::WriteBatch&) { return Fault::kRejected; });
  rig.RunTasks();
  EXPECT_EQ(upload->value()->queued_records(), 100);
  EXPECT_EQ(Outcome(Push("s", {",100,b,2"})), "OVERLOADED");
  EXPECT_FALSE(engine().closed());
  EXPECT_EQ(Outcome(engine().CheckTrouble()), "OVERLOADED");

  rig.store.set_commit_hook(nullptr);
  Pause();
  EXPECT_EQ(engine().CheckTrouble(), absl::OkStatus());
  EXPECT_EQ(State().size(), 100);
}

TEST_F(BoundsTest,
       OnAFullDiskASystemLoadsWithItsLargeLuwHalfAppliedAndCanMakeRoom) {
  Create("AIMD");
  StartApplying();
  rig.store.set_space(
      {.level = storage::Space::Level::kFull, .reserve_is_running_out = true});
  Restart();
  EXPECT_EQ(Outcome(engine().CheckTrouble()), "DISK_FULL");
  EXPECT_EQ(Pull("dwh").size(), 100);
  EXPECT_EQ(Purge().removed().records(), 100);

  rig.store.set_space({});
  ASSERT_EQ(Push("s", {",100,b,2"})->queued_records(), 2);
  Restart();
  EXPECT_EQ(engine().CheckTrouble(), absl::OkStatus());
  EXPECT_EQ(State().back(), "N,100,b,2");
  EXPECT_THAT(rig.KeysUnder(keys::kStagedRows), IsEmpty());
}

TEST_F(BoundsTest, ACopyThatMeetsAFullDiskFreesItsSpaceWithoutWaitingForALock) {
  Create("AIMD");
  ASSERT_TRUE(Stream("s", NumberedRows(3000)).ok());
  Purge("force: true");
  engine().Open(
      FromText<v1::OpenRequest>("subscription: 'dwh' mode: REQUEST_MODE_FULL"),
      [](const auto&) {});
  Lines changes = NumberedRows(100);
  changes.push_back(",5000,new,1");
  StartUpload("s", changes);
  while (SourceStatus("s").state_rows() == 3000) {
    rig.RunTask();
  }
  int discarded_segments = 0;
  rig.store.set_commit_hook([&](const storage::WriteBatch& batch) {
    discarded_segments +=
        std::ranges::count_if(batch.changes, [](const auto& change) {
          return change.key.starts_with(keys::kUnpublished);
        });
    return Fault::kNone;
  });
  rig.store.set_space(
      {.level = storage::Space::Level::kFull, .reserve_is_running_out = true});
  rig.RunTasks();
  EXPECT_EQ(discarded_segments, 1);
}

TEST_F(BoundsTest, AFullRequestWhoseReaderHasLeftGoesWithItsCopy) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", NumberedRows(100)).ok());
  const v1::Request left = LeaveFullHalfRead();
  const v1::Request resumed = LeaveFullHalfRead();
  const v1::Request unread = Open("dwh", "mode: REQUEST_MODE_FULL").value();
  ASSERT_EQ(Read(resumed)->size(), 100);
  rig.now += rig.limits.full_request_patience;
  Pause();
  EXPECT_EQ(Outcome(Read(left)), "UNKNOWN_REQUEST");
  EXPECT_EQ(Read(unread)->size(), 100);
  EXPECT_EQ(Acknowledge(unread), absl::OkStatus());
  EXPECT_EQ(Acknowledge(resumed), absl::OkStatus());
  EXPECT_THAT(rig.KeysUnder("lc"), IsEmpty());
}

TEST_F(BoundsTest, AtTheLimitAFullRequestThatNobodyReadsGivesWay) {
  rig.limits.max_full_requests = 2;
  Restart();
  Create("AIMD");
  const v1::Request busy = Open("dwh", "mode: REQUEST_MODE_FULL").value();
  const auto reader = BeginRead(busy).value();
  const v1::Request unread = Open("dwh", "mode: REQUEST_MODE_FULL").value();
  EXPECT_EQ(Outcome(Open("dwh", "mode: REQUEST_MODE_FULL")), "LIMIT_EXCEEDED");
  rig.now += rig.limits.full_request_patience;
  EXPECT_EQ(Outcome(Open("dwh", "mode: REQUEST_MODE_FULL")), "OK");
  EXPECT_EQ(Outcome(Read(unread)), "UNKNOWN_REQUEST");
  EXPECT_EQ(Outcome(Read(busy)), "OK");
}

}  // namespace
}  // namespace deltaq::server
