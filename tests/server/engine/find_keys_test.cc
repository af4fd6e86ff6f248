#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

class FindKeysTest : public StateTest {
 protected:
  // The answer is a digit for each key, or the reason of a refusal. It is empty
  // until the engine has replied.
  void Ask(const std::string& source, const Lines& keys) {
    v1::FindKeysRequest request;
    *request.mutable_keys() = ToRecords(source, keys);
    answer.clear();
    engine().FindKeys(request,
                      [this](absl::StatusOr<v1::FindKeysResponse> response) {
                        if (!response.ok()) {
                          answer = Outcome(response);
                          return;
                        }
                        for (const bool found : response->found()) {
                          answer += found ? '1' : '0';
                        }
                      });
  }
  std::string Find(const Lines& keys, const std::string& source = "s") {
    Ask(source, keys);
    rig.RunTasks();
    return answer;
  }

  std::string answer;
};

TEST_F(FindKeysTest, OnlyLiveRowsAreFound) {
  Create("AIMD");
  ASSERT_TRUE(Push("s", {",1,a,1", ",2,b,2", "D,2,,", "D,4,,"}).ok());
  EXPECT_EQ(Find({",3,,", ",1,,", ",2,,", "D,1,z,9", ",4,,"}), "01010");
}

TEST_F(FindKeysTest, TheRowsOfACommittedLargeLuwAreFoundBeforeTheyAreApplied) {
  Create("AIMD");
  const Lines rows = NumberedRows(30);
  const auto upload = engine().BeginUpload({}).value();
  ASSERT_TRUE(upload->Add(ToRecords("s", rows)).ok());
  upload->Commit({}, [](const auto&) {});
  while (SourceStatus("s").head() == 0) {
    rig.RunTask();
  }
  // The LUW is committed, and its rows are yet to be applied.
  EXPECT_EQ(Find(rows), std::string(30, '1'));
}

TEST_F(FindKeysTest, WhatCannotBeAnsweredIsRefused) {
  Create("AIMD");
  ASSERT_TRUE(Apply("plain", "AIMD").ok());
  ASSERT_TRUE(
      Apply("unfilled", "AIMD", "keep_state: true awaits_setup: true").ok());
  EXPECT_EQ(Find({",1,,"}, "plain"), "NEEDS_STATE");
  EXPECT_EQ(Find({",1,,"}, "unfilled"), "AWAITS_SETUP");
  EXPECT_EQ(Find({",1,,"}, "none"), "UNKNOWN_SOURCE");
  EXPECT_EQ(Find({",1,,", ",,a,1"}), "INVALID_RECORD");
  rig.limits.max_message_bytes = rig.limits.max_large_message_bytes = 1000;
  Restart();
  EXPECT_EQ(Find(NumberedRows(100)), "LIMIT_EXCEEDED");
}

}  // namespace
}  // namespace deltaq::server
