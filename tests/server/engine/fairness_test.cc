// Nothing is overtaken for ever, and no caller holds up those of other data.

#include <algorithm>
#include <array>
#include <map>

#include "fmt/format.h"
#include "tests/server/engine/pending_fixture.h"

namespace deltaq::server {
namespace {

// Two uploaders on each of the DataSources s and t never pause.
class BusyUploadersTest : public PendingTest {
 protected:
  void SetUp() override {
    PendingTest::SetUp();
    Create("AIMD");
    ASSERT_TRUE(Apply("t", "AIMD", "keep_state: true").ok());
    Work(7);
  }

  void Work(int tasks) {
    for (int task = 0; task < tasks; ++task) {
      for (size_t i = 0; i < uploads.size(); ++i) {
        if (!uploads[i] || uploads[i]->has_value()) {
          uploads[i] = StartUpload(i % 2 == 0 ? "s" : "t",
                                   NumberedRows(20 + 13 * static_cast<int>(i)));
        }
      }
      if (!rig.tasks.empty()) {
        rig.RunTask();
      }
    }
  }

  std::array<Answer, 4> uploads;
};

TEST_F(BusyUploadersTest, ALuwForBothAndAnInitOfBothGetTheirTurn) {
  ASSERT_TRUE(
      Subscribe("both", "sources { source: 's' } sources { source: 't' }")
          .ok());
  const Answer pushed = StartPush({{"s", {",1,b,2"}}, {"t", {",1,b,2"}}});
  const auto opened = std::make_shared<std::string>();
  engine().Open(FromText<v1::OpenRequest>("subscription: 'both'"),
                [opened](const auto& reply) { *opened = Outcome(reply); });
  Work(1000);
  EXPECT_TRUE(pushed->has_value() && (*pushed)->ok());
  EXPECT_EQ(*opened, "OK");
}

TEST_F(BusyUploadersTest, AnAlterationThatIsTriedAgainFindsItsDataSourceFree) {
  ASSERT_EQ(Outcome(Apply("s", "AIMD", "keep_state: true retention {}")),
            "UNAVAILABLE");
  Work(500);
  EXPECT_EQ(Outcome(Apply("s", "AIMD", "keep_state: true retention {}")), "OK");
}

TEST_F(BusyUploadersTest, AnAlterationThatIsNotTriedAgainHoldsUpNobodyForLong) {
  ASSERT_EQ(Outcome(Apply("s", "AIMD", "keep_state: true retention {}")),
            "UNAVAILABLE");
  rig.RunTasks();
  ASSERT_FALSE(uploads[0]->has_value() && uploads[2]->has_value());
  Pause();
  EXPECT_TRUE(uploads[0]->has_value() && uploads[2]->has_value());
}

using FairnessTest = PendingTest;

TEST_F(FairnessTest, AMessageThatWillNotWaitIsPostponedAndStoresNothing) {
  Create("AIMD");
  StartUpload("s", NumberedRows(50));
  const auto postponed =
      PushBatch({{",99,z,1"}}, "postpone_if_locked: true").value();
  EXPECT_THAT(postponed.postponed().locked_sources(), ElementsAre("s"));
  EXPECT_THAT(postponed.results(), IsEmpty());
  EXPECT_EQ(State().size(), 50);
  EXPECT_EQ(PushBatch({{",99,z,1"}}, "postpone_if_locked: true")
                ->results(0)
                .stored()
                .position(),
            2);
}

TEST_F(FairnessTest, PushesThatWaitForALockLeaveMostOfTheBudgetToOthers) {
  Create("AIMD");
  ASSERT_TRUE(Apply("t", "AIMD").ok());
  StartUpload("s", NumberedRows(50));
  const Lines large = {",99," + std::string(1 << 20, 'c') + ",1"};
  Answer last;
  for (int i = 0; i < 100; ++i) {
    last = StartPush({{"s", large}});
  }
  EXPECT_EQ(Outcome(last->value()), "OVERLOADED");
  EXPECT_LT(rig.budget.used(), rig.budget.capacity() / 3);
  EXPECT_EQ(Outcome(StartPush({{"t", large}})->value()), "OK");
}

TEST_F(FairnessTest, PushesGoOnDuringMostOfASnapshotThatChangesEveryRow) {
  constexpr int kRows = 600;
  rig.limits.min_drafted_rows = kRows;
  Restart();
  Create("AIMD");
  ASSERT_TRUE(Push("s", NumberedRows(kRows)).ok());
  std::map<int, std::string> expected;
  Lines content;
  for (int key = 1; key <= kRows; ++key) {
    content.push_back(expected[key] = fmt::format(",{},snapshot,2", key));
  }
  const Answer snapshot =
      StartUpload("s", content, "snapshot { sources: 's' }");
  int tasks = 0;
  int held_up = 0;
  for (Answer push; !snapshot->has_value(); rig.RunTask(), ++tasks) {
    if (!push || push->has_value()) {
      const int key = 1 + tasks * 37 % (kRows + 50);
      push = StartPush(
          {{"s", {expected[key] = fmt::format(",{},push,{}", key, tasks)}}});
    }
    held_up += push->has_value() ? 0 : 1;
  }
  ASSERT_EQ(Outcome(**snapshot), "OK");
  EXPECT_LT(held_up, tasks / 2);
  Lines rows;
  for (const auto& [key, line] : expected) {
    rows.push_back("N" + line);
  }
  EXPECT_EQ(State(), rows);
}

TEST_F(FairnessTest, AReadThatSelectsNothingReturnsAfterEachStep) {
  ASSERT_TRUE(Apply("s", "NEWD").ok());
  ASSERT_TRUE(
      Subscribe("none",
                "sources { source: 's' selections { field: 'C' low: 'z' } }")
          .ok());
  ASSERT_TRUE(Stream("s", NumberedRows(300)).ok());
  const auto delivery = BeginRead(Open("none").value()).value();
  int reads = 0;
  rig.store.set_read_hook([&reads] { return ++reads, absl::OkStatus(); });
  int most_reads = 0;
  for (; const auto package = delivery->Next().value(); reads = 0) {
    EXPECT_FALSE(package->has_records());
    most_reads = std::max(most_reads, reads);
  }
  EXPECT_LE(std::max(most_reads, reads), 4);
  rig.store.set_read_hook(nullptr);
}

}  // namespace
}  // namespace deltaq::server
