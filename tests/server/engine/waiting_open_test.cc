// A consumer who waits for records gets a small delta with one commit and one
// call.

#include "fmt/format.h"
#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

using Fault = storage::MemoryStore::Fault;

class WaitingOpenTest : public EngineTest {
 protected:
  void SetUp() override {
    EngineTest::SetUp();
    ASSERT_TRUE(Apply("items", "AIM").ok());
    ASSERT_TRUE(Subscribe("dwh", "items").ok());
    ASSERT_THAT(Pull("dwh"), IsEmpty());
    rig.store.set_commit_hook([this](const storage::WriteBatch&) {
      ++commits;
      return fault;
    });
  }
  void TearDown() override { rig.store.set_commit_hook(nullptr); }

  void Wait(const std::string& options = "") {
    watch = engine().Watch(
        {.call = FromText<v1::OpenRequest>(
             "subscription: 'dwh' records_in_answer: ENCODING_ROWS " + options),
         .wake = [this] { ++wakes; },
         .accept_offer = [this]() -> Reply<v1::OpenResponse> {
           if (declines) {
             return nullptr;
           }
           return [this](auto response) { answer = std::move(response); };
         }});
  }

  Lines Attached(const v1::Request& request) {
    Lines lines;
    for (const v1::Records& records : request.packages().records()) {
      std::ranges::move(ToLines(records.rows()), std::back_inserter(lines));
    }
    return lines;
  }

  std::shared_ptr<void> watch;
  std::optional<absl::StatusOr<v1::OpenResponse>> answer;
  bool declines = false;
  int wakes = 0;
  int commits = 0;
  Fault fault = Fault::kNone;
};

TEST_F(WaitingOpenTest, ThePushAndItsDeliveryShareOneCommit) {
  Wait();
  ASSERT_TRUE(Push("items", {",1,a,5", ",2,b,7"}).ok());
  EXPECT_EQ(commits, 1);
  EXPECT_EQ(wakes, 0);
  const v1::Request request = answer.value()->request();
  EXPECT_THAT(Attached(request), ElementsAre(",1,a,5", ",2,b,7"));

  Restart();
  EXPECT_EQ(Read(request).value(), Attached(request));
  EXPECT_EQ(Outcome(Acknowledge(request)), "OK");
  EXPECT_THAT(Pull("dwh"), IsEmpty());
}

TEST_F(WaitingOpenTest, NothingIsDeliveredIfTheCommitFails) {
  Wait();
  fault = Fault::kUnknownLost;
  ASSERT_FALSE(Push("items", {",1,a,5"}).ok());
  EXPECT_TRUE(IsRetryable(answer.value().status()));
  fault = Fault::kNone;
  Restart();
  EXPECT_FALSE(SubscriptionStatus("dwh").has_open_request());
}

TEST_F(WaitingOpenTest, ACallerWhoDeclinesIsWoken) {
  declines = true;
  Wait();
  ASSERT_TRUE(Push("items", {",1,a,5"}).ok());
  EXPECT_EQ(wakes, 1);
  EXPECT_FALSE(SubscriptionStatus("dwh").has_open_request());
}

TEST_F(WaitingOpenTest, ADeltaThatMustEndBeforeTheHeadIsLeftToTheCaller) {
  ASSERT_TRUE(Push("items", {",1,a,5"}).ok());
  for (const char* bound : {"max_luws: 1", "max_records: 1", "through: 1"}) {
    wakes = 0;
    Wait(bound);
    ASSERT_TRUE(Push("items", {",2,b,7"}).ok());
    EXPECT_EQ(wakes, 1) << bound;
    EXPECT_FALSE(answer.has_value()) << bound;
  }
}

TEST_F(WaitingOpenTest, OnlyOneOfTwoCallersGetsTheDelta) {
  Wait("call_id: 'first'");
  const std::shared_ptr<void> first = watch;
  Wait("call_id: 'second'");
  ASSERT_TRUE(Push("items", {",1,a,5"}).ok());
  EXPECT_EQ(answer.value()->request().attempt(), 1);
  EXPECT_EQ(wakes, 1);
}

TEST_F(WaitingOpenTest, ARetryAndARepeatBringTheRecordsAgain) {
  ASSERT_TRUE(Push("items", {",1,a,5"}).ok());
  for (const char* call : {"first", "first", "second"}) {
    const v1::Request request =
        Open("dwh", fmt::format("records_in_answer: ENCODING_ROWS "
                                "call_id: '{}'",
                                call))
            .value();
    EXPECT_THAT(Attached(request), ElementsAre(",1,a,5"));
  }
}

TEST_F(WaitingOpenTest, ALargeDeltaMustBeRead) {
  const Lines lines(50, ",1,a,5");
  while (SubscriptionStatus("dwh").pending().bytes() <= 64 << 10) {
    ASSERT_TRUE(Push("items", lines).ok());
  }
  const v1::Request request =
      Open("dwh", "records_in_answer: ENCODING_ROWS").value();
  EXPECT_FALSE(request.has_packages());
  EXPECT_EQ(Outcome(Acknowledge(request)), "NOT_DELIVERED");
}

}  // namespace
}  // namespace deltaq::server
