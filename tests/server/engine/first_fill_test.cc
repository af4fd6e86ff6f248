// The first content of a blank state, which is written before its commit.

#include <algorithm>

#include "server/format/keys.h"
#include "server/upkeep/check_store.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

using Fault = storage::MemoryStore::Fault;

class FirstFillTest : public StateTest {
 protected:
  void SetUp() override {
    StateTest::SetUp();
    Await("s");
    ASSERT_TRUE(Subscribe("dwh", "s").ok());
  }

  void TearDown() override { rig.store.set_commit_hook(nullptr); }

  void Await(const std::string& source, const std::string& options = "") {
    const auto request = FromText<v1::ApplySourceRequest>(
        "await_snapshot: true source { name: '" + source + "' " + options + R"(
           process: "AIMD" keep_state: true
           fields { name: "K" type: "int" key: true }
           fields { name: "C" type: "text" }
           fields { name: "Q" type: "int" key_figure: true } })");
    ASSERT_EQ(engine().ApplySource(request).status(), absl::OkStatus());
  }

  std::unique_ptr<Upload> Begin(const Lines& lines,
                                const std::string& sources = "sources: 's'") {
    auto upload = engine()
                      .BeginUpload(FromText<v1::UploadHeader>("snapshot { " +
                                                              sources + " }"))
                      .value();
    for (const std::string& line : lines) {
      EXPECT_TRUE(upload->Add(ToRecords("s", {line})).ok());
    }
    return upload;
  }

  // Rows that a failed fill has left behind would spoil the next one.
  void ExpectBlank() {
    ASSERT_EQ(Snapshot({",100,z,1"}).status(), absl::OkStatus());
    EXPECT_THAT(Pull("dwh"), ElementsAre(",100,z,1"));
  }
};

TEST_F(FirstFillTest, EachRowIsWrittenOnceInWhateverOrderItComes) {
  Lines rows = NumberedRows(200);
  std::ranges::shuffle(rows, rig.random);
  size_t written = 0;
  rig.store.set_commit_hook([&written](const storage::WriteBatch& batch) {
    written += std::ranges::count_if(batch.changes, [](const auto& change) {
      return change.key.starts_with('r');
    });
    return Fault::kNone;
  });
  ASSERT_EQ(Snapshot(rows)->queued_records(), 0);
  EXPECT_EQ(written, 200);
  rig.store.set_commit_hook(nullptr);
  Restart();
  EXPECT_EQ(Pull("dwh"), NumberedRows(200));
}

TEST_F(FirstFillTest, AKeyThatRepeatsInALaterPackageIsOverridden) {
  Lines rows = NumberedRows(20);
  rows.emplace_back(",2,later,2");
  EXPECT_EQ(Snapshot(rows)->overridden_rows(), 1);
  rows[1] = rows.back();
  rows.pop_back();
  EXPECT_EQ(Pull("dwh"), rows);
}

TEST_F(FirstFillTest, AKeyThatRepeatsWithinAPackageIsOverridden) {
  const auto upload = Begin({});
  ASSERT_TRUE(upload->Add(ToRecords("s", {",2,a,1", ",1,a,1", ",2,b,2"})).ok());
  EXPECT_EQ(Commit(*upload)->overridden_rows(), 1);
  EXPECT_THAT(Pull("dwh"), ElementsAre(",1,a,1", ",2,b,2"));
}

TEST_F(FirstFillTest, ARepeatedKeyThatIsRefusedLeavesNoRow) {
  Await("s", "on_repeated_key: ON_REPEATED_KEY_REFUSE");
  Lines rows = NumberedRows(20);
  rows.emplace_back(",2,later,2");
  EXPECT_THAT(Snapshot(rows).status().ToString(),
              HasSubstr("record 21: K=2 is also the key of record 2"));
  ExpectBlank();
}

TEST_F(FirstFillTest, APushDuringTheUploadIsNewerThanTheContent) {
  const auto upload = Begin(NumberedRows(3));
  ASSERT_TRUE(Push("s", {",1,new,2", "D,2,,"}).ok());
  ASSERT_TRUE(Commit(*upload).ok());
  EXPECT_THAT(Pull("dwh"), ElementsAre(",1,new,2", ",3,a,1"));
}

TEST_F(FirstFillTest, ARefusalOfAnotherDataSourceTakesTheRowsBack) {
  Await("t");
  EXPECT_EQ(Outcome(Commit(*Begin(NumberedRows(20), "sources: ['s', 't']"))),
            "MASS_DELETION");
  ExpectBlank();
}

TEST_F(FirstFillTest, ARejectedCommitTakesTheRowsBack) {
  rig.store.set_commit_hook([](const storage::WriteBatch& batch) {
    const bool publishes = std::ranges::any_of(
        batch.changes, [](const auto& change) { return change.key == "cS"; });
    return publishes ? Fault::kRejected : Fault::kNone;
  });
  EXPECT_FALSE(Snapshot(NumberedRows(20)).ok());
  rig.store.set_commit_hook(nullptr);
  ExpectBlank();
}

TEST_F(FirstFillTest, ABackupOfAHalfDoneFillIsWholeAndAStartDropsItsRows) {
  Begin(NumberedRows(20))->Commit({}, [](const auto&) {});
  rig.RunTask();
  rig.RunTask();
  // Its sync makes the rows so far durable.
  ASSERT_TRUE(Apply("other", "AIMD").ok());
  rig.Crash();
  storage::ClaimedStore store(&rig.store,
                              rig.store.ClaimSystem("default").value());
  ASSERT_FALSE(store.Scan(keys::Under("rs"), 1)->items.empty());
  EXPECT_EQ(CheckStore(store), absl::OkStatus());
  Restart();
  ExpectBlank();
}

}  // namespace
}  // namespace deltaq::server
