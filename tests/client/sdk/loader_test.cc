// The loader's protocol, with faults and rivals at exact points.

#include "deltaq/loader.h"

#include <thread>

#include "absl/time/clock.h"
#include "deltaq/admin.h"
#include "deltaq/producer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/sdk/server_process.h"

namespace deltaq {
namespace {

using ::testing::ElementsAre;

// Appends ids, so that a record that is lost or loaded twice shows.
class IdLog : public Target {
 public:
  struct Content {
    std::optional<v1::Checkpoint> checkpoint;
    std::vector<int64_t> ids;
  };

  absl::StatusOr<TargetKind> KindOf(const std::string&) const override {
    return TargetKind::kPsa;
  }
  absl::StatusOr<std::optional<v1::Checkpoint>> Begin() override {
    before_begin();
    draft_ = committed;
    return draft_.checkpoint;
  }
  absl::Status Start(const v1::Request& request) override {
    draft_.checkpoint = request.end();
    if (request.mode() == v1::REQUEST_MODE_INIT) {
      draft_.ids.clear();
    }
    return absl::OkStatus();
  }
  absl::Status Append(const v1::SourceView&,
                      const RecordBatch& records) override {
    for (size_t i = 0; i < records.size(); ++i) {
      draft_.ids.push_back(*records.Get<int64_t>(i, 0));
    }
    return absl::OkStatus();
  }
  absl::Status Commit() override {
    committed = draft_;
    return after_commit();
  }
  void Rollback() override { after_rollback(); }
  bool IsTransient(const absl::Status& status) const override {
    return absl::IsAborted(status);
  }

  Content committed;
  std::function<void()> before_begin = [] {};
  std::function<absl::Status()> after_commit = absl::OkStatus;
  std::function<void()> after_rollback = [] {};

 private:
  Content draft_;
};

class Loading : public ::testing::Test {
 protected:
  Loading() {
    Admin(client)
        .ApplySource({.name = "orders",
                      .process = "NEWD",
                      .fields = schema->fields(),
                      .keep_state = true})
        .value();
    Admin(client).CreateSubscription({"dwh", {{"orders"}}}).value();
  }

  void Push(int64_t id) const {
    RecordBatch batch(schema);
    batch.Add(RecordMode::kNew, {id});
    Producer(client).Push("orders", batch).value();
  }

  // A consumer without a target takes a new record away.
  void Steal(int64_t id) const {
    Push(id);
    Consumer rival(client, "dwh");
    const v1::Request request = *rival.Open().value();
    ASSERT_EQ(rival.Read(request, kAccept), absl::OkStatus());
    rival.Acknowledge(request).value();
  }

  static constexpr auto kAccept = [](auto&&...) { return absl::OkStatus(); };

  ServerProcess server;
  const Client client = Client::Create({.servers = {server.address()}}).value();
  const SchemaPtr schema = std::make_shared<const Schema>(std::vector<Field>{
      {.name = "ID", .type = {FieldType::Kind::kInt}, .key = true}});
  IdLog target;
};

TEST_F(Loading, ACommitWhoseAnswerIsLostCountsOnce) {
  target.after_commit = [] { return absl::AbortedError("connection lost"); };
  for (const int64_t id : {1, 2}) {
    Push(id);
    ASSERT_EQ(Loader(client, "dwh", target).Load(), absl::OkStatus());
  }
  EXPECT_THAT(target.committed.ids, ElementsAre(1, 2));
  EXPECT_EQ(Admin(client).GetSubscription("dwh").value().pointer(), 2U);
}

TEST_F(Loading, FollowPutsBackTheViewsThatTheServerLeavesOut) {
  std::stop_source stop;
  LoadOptions options{.stop = stop.get_token()};
  options.on_commit = [&, id = 0](const v1::Request& request,
                                  uint64_t) mutable {
    EXPECT_EQ(request.sources_size(), 1);
    if (++id <= 3) {
      Push(id);
    } else {
      stop.request_stop();
    }
  };
  EXPECT_EQ(Loader(client, "dwh", target, options).Follow(), absl::OkStatus());
  EXPECT_THAT(target.committed.ids, ElementsAre(1, 2, 3));
}

TEST_F(Loading, FollowWaitsInSilenceForEachAwaitedSnapshot) {
  const auto await_snapshot = [&] {
    Admin(client)
        .ApplySource({.name = "orders",
                      .process = "NEWD",
                      .fields = schema->fields(),
                      .keep_state = true},
                     {.await_snapshot = true})
        .value();
  };
  await_snapshot();
  EXPECT_EQ(ReasonOf(Loader(client, "dwh", target).Load()),
            Reason::kAwaitsSetup);
  EXPECT_EQ(ReasonOf(Consumer(client, "dwh")
                         .Open({.wait = absl::Milliseconds(20)})
                         .status()),
            Reason::kAwaitsSetup);

  // The first hold comes before the init, and the second before a delta.
  std::stop_source stop;
  std::jthread extractor;
  RecordBatch content(schema);
  const auto read_again = [&](int64_t new_id) {
    extractor = std::jthread([&, new_id] {
      // Gives the loader time to meet the hold.
      absl::SleepFor(absl::Milliseconds(200));
      content.Add(RecordMode::kNew, {new_id});
      LuwWriter luw =
          Producer(client).Begin({.content = Snapshot{{"orders"}}}).value();
      EXPECT_EQ(luw.Add("orders", content), absl::OkStatus());
      EXPECT_EQ(luw.Commit().status(), absl::OkStatus());
    });
  };
  LoadOptions options{.stop = stop.get_token()};
  options.on_notice = [](std::string_view notice) { ADD_FAILURE() << notice; };
  options.on_commit = [&](const v1::Request& request, uint64_t) {
    extractor.join();
    if (request.has_start()) {
      stop.request_stop();
    } else {
      await_snapshot();
      read_again(2);
    }
  };
  read_again(1);
  EXPECT_EQ(Loader(client, "dwh", target, options).Follow(), absl::OkStatus());
  EXPECT_THAT(target.committed.ids, ElementsAre(1, 2));
}

TEST_F(Loading, ATargetThatDoesNotFollowChangesNeverGetsOne) {
  Push(1);
  ASSERT_EQ(Loader(client, "dwh", target).Load(), absl::OkStatus());
  ASSERT_EQ(Consumer(client, "dwh").Reload({"orders"}), absl::OkStatus());
  EXPECT_EQ(ReasonOf(Loader(client, "dwh", target).Load()),
            Reason::kSubscriptionChanged);
  EXPECT_THAT(target.committed.ids, ElementsAre(1));
}

TEST_F(Loading, AnInitThatARivalHasTakenIsNotReportedAsLoaded) {
  target.after_rollback = [&, once = true]() mutable {
    if (std::exchange(once, false)) {
      Steal(1);
    }
  };
  EXPECT_EQ(ReasonOf(Loader(client, "dwh", target).Load()),
            Reason::kCheckpointConflict);
}

TEST_F(Loading, WhatARivalConfirmsBeforeTheDeltaIsStillLoaded) {
  ASSERT_EQ(Loader(client, "dwh", target).Load(), absl::OkStatus());
  target.after_rollback = [&, once = true]() mutable {
    if (std::exchange(once, false)) {
      Steal(1);
      Push(2);
    }
  };
  ASSERT_EQ(Loader(client, "dwh", target).Load(), absl::OkStatus());
  EXPECT_THAT(target.committed.ids, ElementsAre(1, 2));
}

TEST_F(Loading, WhatARivalConfirmsDuringAComparisonIsStillLoaded) {
  ASSERT_EQ(Loader(client, "dwh", target).Load(), absl::OkStatus());
  // The second transaction is the comparison's. It has to rewind, and says so
  // just before it opens its delta.
  target.before_begin = [&, transactions = 0]() mutable {
    if (++transactions == 2) {
      Steal(1);
    }
  };
  LoadOptions options;
  options.on_notice = [&, once = true](std::string_view) mutable {
    if (std::exchange(once, false)) {
      Steal(2);
      Push(3);
    }
  };
  EXPECT_EQ(
      Loader(client, "dwh", target, options).Compare(kAccept, kAccept).value(),
      Position{3});
  EXPECT_THAT(target.committed.ids, ElementsAre(1, 2, 3));
}

TEST_F(Loading, SettleAcknowledgesOrRewindsAndThenOpensTheNextRequest) {
  Consumer consumer(client, "dwh");
  const SettleOptions and_open{.open = OpenOptions{}};
  const v1::Request init =
      consumer.Settle(std::nullopt, and_open).value().request();
  ASSERT_EQ(init.mode(), v1::REQUEST_MODE_INIT);
  ASSERT_EQ(consumer.Read(init, kAccept), absl::OkStatus());
  Push(1);

  const v1::SettleResponse next = consumer.Settle(init.end(), and_open).value();
  EXPECT_EQ(next.acknowledged_request(), init.id());
  EXPECT_EQ(next.request().end().position(), 1U);
  ASSERT_EQ(consumer.Read(next.request(), kAccept), absl::OkStatus());
  consumer.Acknowledge(next.request()).value();

  // The target was restored, so the consumer must forget what it acknowledged.
  EXPECT_EQ(consumer.Settle(init.end()).value().rewound_from(), 1U);
  EXPECT_EQ(consumer.Open().value()->start().position(), 0U);
  EXPECT_EQ(ReasonOf(consumer.Settle(std::nullopt).status()),
            Reason::kCheckpointConflict);
}

// The server allows a subscription eight open ones.
TEST_F(Loading, AComparisonEndsItsFullRequestWhateverHappens) {
  const absl::Status own = absl::InternalError("no room to sort");
  const auto refuse = [&](auto&&...) { return absl::Status(own); };
  Push(1);
  Loader loader(client, "dwh", target);
  for (int i = 0; i < 9; ++i) {
    ASSERT_EQ(loader.Compare(refuse, kAccept).status(), own);
    ASSERT_EQ(loader.Compare(kAccept, refuse).status(), own);
    ASSERT_EQ(loader.Compare(kAccept, kAccept).status(), absl::OkStatus());
  }
}

}  // namespace
}  // namespace deltaq
