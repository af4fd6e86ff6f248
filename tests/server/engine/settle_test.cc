#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

class SettleTest : public EngineTest {
 protected:
  void SetUp() override {
    Restart();
    ASSERT_TRUE(Apply("s", "ADDD").ok());
    ASSERT_TRUE(Subscribe("dwh", "s").ok());
  }

  // Pushes a LUW, and opens and reads the next request.
  v1::Request Deliver(const std::string& line) {
    EXPECT_TRUE(Push("s", {line}).ok());
    v1::Request request = Open("dwh").value();
    EXPECT_TRUE(Read(request).ok());
    return request;
  }
  v1::Checkpoint Confirm(const std::string& line) {
    const v1::Request request = Deliver(line);
    EXPECT_TRUE(Acknowledge(request).ok());
    return request.end();
  }

  absl::StatusOr<v1::SettleResponse> Settle(
      const std::optional<v1::Checkpoint>& checkpoint,
      const std::string& options = "") {
    auto request = FromText<v1::SettleRequest>(options);
    request.set_subscription("dwh");
    if (checkpoint) {
      *request.mutable_checkpoint() = *checkpoint;
    }
    return engine().Settle(request);
  }
};

TEST_F(SettleTest, ATargetAtThePointerCostsNoCommit) {
  const v1::Checkpoint checkpoint = Confirm("A,1,a,1");
  rig.store.set_commit_hook([](const storage::WriteBatch&) {
    ADD_FAILURE() << "a commit";
    return storage::MemoryStore::Fault::kNone;
  });
  EXPECT_EQ(Settle(checkpoint)->acknowledged_request(), 0);
  rig.store.set_commit_hook(nullptr);
}

TEST_F(SettleTest, ARequestThatTheTargetHasIsAcknowledged) {
  Confirm("A,1,a,1");
  const v1::Request request = Deliver("A,2,a,2");
  Restart();
  EXPECT_EQ(Settle(request.end())->acknowledged_request(), request.id());
  EXPECT_THAT(Pull("dwh"), IsEmpty());
}

TEST_F(SettleTest, ARequestThatTheTargetLacksComesAgain) {
  const v1::Checkpoint checkpoint = Confirm("A,1,a,1");
  Deliver("A,2,a,2");
  EXPECT_EQ(Settle(checkpoint)->acknowledged_request(), 0);
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,2,a,2"));
}

TEST_F(SettleTest, ARestoredTargetGetsWhatItLost) {
  const v1::Checkpoint backup = Confirm("A,1,a,1");
  Confirm("A,2,a,2");
  EXPECT_EQ(Settle(backup)->rewound_from(), 2);
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,2,a,2"));
}

TEST_F(SettleTest, ADelayedCopyOfACallTakesNoLaterLoadBack) {
  const v1::Checkpoint backup = Confirm("A,1,a,1");
  Confirm("A,2,a,2");
  const std::string seen =
      "confirm_time { " +
      SubscriptionStatus("dwh").confirm_time().ShortDebugString() + " }";
  ASSERT_EQ(Settle(backup, seen)->rewound_from(), 2);
  rig.now += absl::Seconds(1);
  ASSERT_THAT(Pull("dwh"), ElementsAre("A,2,a,2"));
  EXPECT_EQ(Outcome(Settle(backup, seen)), "POINTER_MOVED");
  EXPECT_THAT(Pull("dwh"), IsEmpty());
}

TEST_F(SettleTest, ATargetThatDoesNotFitIsRefusedAndMovesNothing) {
  const v1::Checkpoint first = Confirm("A,1,a,1");
  const v1::Checkpoint ahead = Confirm("A,2,a,2");
  ASSERT_TRUE(Settle(first).ok());
  v1::Checkpoint other_init = first;
  other_init.set_init(first.init() + 1);
  v1::Checkpoint other_server = first;
  other_server.set_epoch(first.epoch() + 2);
  for (const v1::Checkpoint& checkpoint : {ahead, other_init, other_server}) {
    EXPECT_EQ(Outcome(Settle(checkpoint)), "CHECKPOINT_CONFLICT");
  }
  EXPECT_EQ(Outcome(Settle(std::nullopt)), "CHECKPOINT_CONFLICT");
  EXPECT_THAT(Pull("dwh"), ElementsAre("A,2,a,2"));
}

TEST_F(SettleTest, AFirstInitOverwritesAStrangersTargetOnlyIfAllowed) {
  EXPECT_EQ(Outcome(Settle(std::nullopt)), "OK");
  const auto stranger = FromText<v1::Checkpoint>(
      "subscription: 'dwh' init: 5 epoch: 4 position: 9");
  EXPECT_EQ(Outcome(Settle(stranger)), "CHECKPOINT_CONFLICT");
  EXPECT_EQ(Outcome(Settle(stranger, "replace_unknown_history: true")), "OK");
}

}  // namespace
}  // namespace deltaq::server
