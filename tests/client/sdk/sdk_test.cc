#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <numeric>
#include <random>
#include <thread>

#include "deltaq/admin.h"
#include "deltaq/consumer.h"
#include "deltaq/producer.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/client/sdk/doubling_proxy.h"
#include "tests/client/sdk/server_process.h"

namespace deltaq {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Ids = std::vector<int64_t>;

Ids IdRange(int64_t first, size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

// A server with a plain queue, in which a LUW that is stored twice shows twice,
// and a subscription whose next request is a delta.
class Sdk : public ::testing::Test {
 protected:
  explicit Sdk(const std::string& config = {}, std::string admin_token = {})
      : server(config), token(std::move(admin_token)) {
    Define("orders");
    Admin(client).CreateSubscription({"dwh", {{"orders"}}}).value();
    Drain();
  }

  void CreateItemsWithState() {
    Admin(client)
        .ApplySource({.name = "items",
                      .process = "NEWD",
                      .fields = schema->fields(),
                      .keep_state = true})
        .value();
  }

  void Define(const std::string& source) const {
    Admin(client)
        .ApplySource(
            {.name = source, .process = "NEWD", .fields = schema->fields()})
        .value();
  }

  Client Connect(ClientOptions options) {
    options.servers.assign(options.servers.size(), server.address());
    options.token = options.token.empty() ? token : options.token;
    options.on_retry = [this](const absl::Status&) { ++retries; };
    return Client::Create(std::move(options)).value();
  }

  // Each record has `filler` bytes that do not compress.
  RecordBatch Batch(const Ids& ids, size_t filler = 0) const {
    std::mt19937_64 random(ids.size());
    std::vector<uint64_t> words(filler / 8);
    RecordBatch batch(schema);
    for (const int64_t id : ids) {
      std::ranges::generate(words, std::ref(random));
      batch.Add(RecordMode::kNew,
                {id, std::string_view(reinterpret_cast<char*>(words.data()),
                                      words.size() * 8)});
    }
    return batch;
  }

  RecordBatch BadBatch() const {
    RecordBatch batch(schema);
    batch.Add(RecordMode::kNew, {Null(), Null()});
    return batch;
  }

  // Reads and confirms a request. `between` runs after each package.
  Ids Drain(const std::function<void()>& between = [] {}) {
    Ids ids;
    if (const auto request = consumer.Open().value()) {
      const absl::Status read = consumer.Read(
          *request, [&](const v1::SourceView&, const RecordBatch& batch) {
            for (size_t i = 0; i < batch.size(); ++i) {
              ids.push_back(*batch.Get<int64_t>(i, 0));
            }
            between();
            return absl::OkStatus();
          });
      EXPECT_EQ(read, absl::OkStatus());
      consumer.Acknowledge(*request).value();
    }
    return ids;
  }

  ServerProcess server;
  const std::string token;
  std::atomic<int> retries = 0;
  const SchemaPtr schema = std::make_shared<const Schema>(std::vector<Field>{
      {.name = "ID", .type = {FieldType::Kind::kInt}, .key = true},
      {.name = "FILLER", .type = {FieldType::Kind::kBytes}}});
  const Client client = Connect({.retry_for = absl::Minutes(2)});
  const Producer producer{client};
  Consumer consumer{client, "dwh"};
};

TEST_F(Sdk, MemosOfAnySizeComeBackWhole) {
  v1::ExtractorRun run;
  run.set_source("orders");
  run.set_job("erp");
  std::map<std::string, std::string> memos;
  for (int i = 0; i < 10'000; ++i) {
    memos["t" + std::to_string(i)] = std::to_string(i).append(3000, '\xff');
  }
  run.mutable_memos()->insert(memos.begin(), memos.end());
  ASSERT_EQ(producer.Begin().value().Commit(run).status(), absl::OkStatus());
  EXPECT_TRUE(producer.ListMemos("orders", "erp").value() == memos);
}

TEST_F(Sdk, APushThatWaitsForALockHoldsUpNoOtherOfItsProducer) {
  CreateItemsWithState();
  producer.Push("items", Batch(IdRange(0, 300'000))).value();
  // The positions that a thread gets while the DataSource items is truncated.
  std::map<std::string, std::vector<Position>> positions = {{"items", {}},
                                                            {"orders", {}}};
  Position truncation{};
  {
    std::vector<std::jthread> pushers;
    pushers.reserve(positions.size());
    for (auto& entry : positions) {
      pushers.emplace_back([this, &entry](const std::stop_token& stop) {
        for (int64_t id = -1; !stop.stop_requested(); --id) {
          entry.second.push_back(
              producer.Push(entry.first, Batch({id})).value().position);
        }
      });
    }
    LuwWriter writer = producer.Begin().value();
    ASSERT_EQ(writer.Truncate("items"), absl::OkStatus());
    truncation = writer.Commit().value().position;
  }
  const auto held_up = std::ranges::lower_bound(positions["items"], truncation);
  const Position before_lock =
      held_up == positions["items"].begin() ? Position{} : *std::prev(held_up);
  const std::vector<Position>& others = positions["orders"];
  EXPECT_GT(std::ranges::lower_bound(others, truncation) -
                std::ranges::lower_bound(others, before_lock),
            3);
  EXPECT_EQ(Drain().size(), others.size());
}

TEST_F(Sdk, APostponedLuwIsStoredOnceThoughACopyOfItGotThrough) {
  constexpr size_t kThreads = 12;
  constexpr size_t kLuwsEach = 20;
  Define("locked");
  const DoublingProxy proxy(server.address(), "locked");
  const Producer doubled(
      Client::Create({.servers = {proxy.address()}}).value());
  // The position that each id's receipt names.
  std::vector<uint64_t> positions(kThreads * kLuwsEach);
  {
    std::vector<std::jthread> threads(kThreads);
    for (size_t t = 0; t < kThreads; ++t) {
      threads[t] = std::jthread([&, t] {
        for (size_t id = t; id < positions.size(); id += kThreads) {
          const auto receipt = doubled.Push(id % 3 == 0 ? "locked" : "orders",
                                            Batch({static_cast<int64_t>(id)}));
          positions[id] = Number(receipt.value().position);
        }
      });
    }
  }
  EXPECT_GT(proxy.shared_messages(), 0);
  EXPECT_EQ(Number(producer.Describe("orders").value().head), positions.size());
  const Ids orders = Drain();
  EXPECT_EQ(orders.size(), positions.size() / 3 * 2);
  EXPECT_TRUE(std::ranges::is_sorted(
      orders, {}, [&positions](int64_t id) { return positions[id]; }));
}

TEST_F(Sdk, FindKeysAnswersForMoreKeysThanOneMessageHolds) {
  CreateItemsWithState();
  producer.Push("items", Batch({0, 2500, 4999})).value();
  std::vector<bool> expected(5000);
  expected[0] = expected[2500] = expected[4999] = true;
  EXPECT_EQ(producer.FindKeys("items", Batch(IdRange(0, 5000), 1024)).value(),
            expected);
  EXPECT_THAT(producer.FindKeys("items", Batch({})).value(), IsEmpty());
}

TEST_F(Sdk, ConcurrentPushesAreStoredOnceAtTheirPositionsAcrossCrashes) {
  constexpr int kThreads = 16;
  constexpr int kEach = 150;
  std::vector<Position> positions(kThreads * kEach);
  std::atomic<int> pushed = 0;
  {
    std::vector<std::jthread> threads(kThreads);
    for (int t = 0; t < kThreads; ++t) {
      threads[t] = std::jthread([&, t] {
        for (int id = t * kEach; id < (t + 1) * kEach; ++id, ++pushed) {
          positions[id] = producer.Push("orders", Batch({id})).value().position;
        }
      });
    }
    for (int crash = 1; crash <= 5; ++crash) {
      while (pushed < crash * 300) {
        std::this_thread::yield();
      }
      server.Crash();
    }
  }
  EXPECT_GT(retries, 0);
  const Ids ids = Drain();
  ASSERT_EQ(ids.size(), positions.size());
  for (size_t i = 0; i < ids.size(); ++i) {
    ASSERT_EQ(positions[ids[i]], Position{i + 1});
  }
}

TEST_F(Sdk, PushAllKeepsTheOrderAroundLargeAndRefusedLuws) {
  std::vector<Luw> luws;
  for (const int64_t id : IdRange(0, 2'500)) {
    luws.push_back({.parts = {{"orders", Batch({id})}}});
  }
  luws[7].parts[0].records = BadBatch();
  luws[8].name = "not UTF-8: \xE9";
  luws[1'200].parts[0].records = Batch(Ids(5, 1'200), 900'000);

  const auto results = producer.PushAll(luws);

  ASSERT_EQ(results.size(), luws.size());
  EXPECT_EQ(ReasonOf(results[7].status()), Reason::kInvalidRecord);
  EXPECT_EQ(ReasonOf(results[8].status()), Reason::kInvalidArgument);
  EXPECT_EQ(results.back().value().position, Position{2'498});
  Ids expected = IdRange(0, 2'500);
  expected.insert(expected.begin() + 1'200, 4, 1'200);
  expected.erase(expected.begin() + 7, expected.begin() + 9);
  EXPECT_EQ(Drain(), expected);
}

TEST_F(Sdk, AnUploadIsSentAgainAfterEachCrash) {
  LuwWriter writer = producer.Begin().value();
  for (int part = 0; part < 8; ++part) {
    ASSERT_EQ(writer.Add("orders", Batch(IdRange(part * 100, 100), 10'000)),
              absl::OkStatus());
    if (part == 3 || part == 7) {
      server.Crash();
    }
  }
  EXPECT_EQ(writer.Commit().value().position, Position{1});
  EXPECT_FALSE(writer.Commit().ok());
  EXPECT_EQ(Drain(), IdRange(0, 800));
}

TEST_F(Sdk, AWriterKeepsTheOrderOfSmallAndLargeBatches) {
  LuwWriter writer = producer.Begin().value();
  for (int64_t id = 0; id < 60; ++id) {
    ASSERT_EQ(writer.Add("orders", Batch({id}, id % 20 == 19 ? 900'000 : 8)),
              absl::OkStatus());
  }
  writer.Commit().value();
  EXPECT_EQ(Drain(), IdRange(0, 60));
}

TEST_F(Sdk, ADroppedOrRefusedWriterStoresNothing) {
  const RecordBatch large = Batch(IdRange(0, 400), 10'000);
  ASSERT_EQ(producer.Begin().value().Add("orders", large), absl::OkStatus());

  LuwWriter writer = producer.Begin().value();
  absl::Status status = writer.Add("orders", large);
  status.Update(writer.Add("orders", BadBatch()));
  status.Update(writer.Commit().status());
  EXPECT_EQ(PlaceOf(status).value().record, 401U);
  EXPECT_FALSE(IsOutcomeUnknown(status));
  EXPECT_THAT(Drain(), IsEmpty());
}

// Also has the DataSources a, b and c, which keep state.
class SdkWithState : public Sdk {
 protected:
  using Content = std::map<int64_t, std::string>;

  SdkWithState() {
    for (const char* source : {"a", "b", "c"}) {
      Admin(client)
          .ApplySource({.name = source,
                        .process = "AIMD",
                        .fields = schema->fields(),
                        .keep_state = true})
          .value();
      producer.Push(source, Rows({{1, "one"}, {2, "two"}})).value();
    }
  }

  RecordBatch Rows(const Content& content) const {
    RecordBatch batch(schema);
    for (const auto& [id, filler] : content) {
      batch.Add(RecordMode::kAfter, {id, std::string_view(filler)});
    }
    return batch;
  }

  // Reads the state through an init. A DataSource can be read once.
  Content StateOf(const std::string& source) const {
    Admin(client).CreateSubscription({source, {{source}}}).value();
    Consumer reader(client, source);
    Content content;
    const absl::Status read = reader.Read(
        *reader.Open().value(),
        [&](const v1::SourceView&, const RecordBatch& batch) {
          for (size_t i = 0; i < batch.size(); ++i) {
            content.emplace(*batch.Get<int64_t>(i, 0), batch.column(1).text(i));
          }
          return absl::OkStatus();
        });
    EXPECT_EQ(read, absl::OkStatus());
    return content;
  }
};

TEST_F(SdkWithState, ReplacementsAreSentAgainWithTheirBaseAfterACrash) {
  LuwWriter writer = producer.Begin().value();
  absl::Status status = writer.Add("a", Rows({{3, "kept"}}));
  status.Update(writer.Add("b", Rows({{4, std::string(500'000, 'd')}})));
  status.Update(writer.Add("c", Rows({{5, "dropped"}})));
  status.Update(writer.BeginSnapshot("b", false));
  status.Update(writer.Truncate("c"));
  status.Update(writer.Add("b", Rows({{2, "two"}, {6, "six"}})));
  producer.Push("b", Rows({{7, "after the base"}})).value();
  server.Crash();
  status.Update(writer.Commit().status());
  ASSERT_EQ(status, absl::OkStatus());
  EXPECT_EQ(StateOf("a"), (Content{{1, "one"}, {2, "two"}, {3, "kept"}}));
  EXPECT_EQ(StateOf("b"),
            (Content{{2, "two"}, {6, "six"}, {7, "after the base"}}));
  EXPECT_THAT(StateOf("c"), IsEmpty());
}

TEST_F(SdkWithState, AWriterSendsUnchangedValuesAndMovedRows) {
  constexpr std::array<size_t, 1> kFiller = {1};
  RecordBatch batch(schema);
  for (int64_t id = 2; id < 1000; ++id) {
    batch.Add(RecordMode::kDelete, {id, Null()});
    batch.AddAfterImage(std::array<Value, 2>{Int128{id + 1}, Null()},
                        {.fields = kFiller, .moved = true});
  }
  LuwWriter writer = producer.Begin().value();
  ASSERT_EQ(writer.Add("a", batch), absl::OkStatus());
  ASSERT_EQ(writer.Commit().status(), absl::OkStatus());
  EXPECT_EQ(StateOf("a"), (Content{{1, "one"}, {1000, "two"}}));

  batch.Clear();
  batch.AddAfterImage(std::array<Value, 2>{Int128{3}, Null()}, {kFiller});
  const absl::Status refused = producer.Push("b", batch).status();
  EXPECT_EQ(ReasonOf(refused), Reason::kMismatch);
  EXPECT_EQ(PlaceOf(refused).value().source, "b");
}

TEST_F(Sdk, AWriterDoesNotGatherSmallBatchesOfManyDataSourcesWithoutEnd) {
  // Only a writer that sends its batches can learn that they are refused.
  LuwWriter writer = producer.Begin().value();
  const RecordBatch small = Batch({1}, 100'000);
  absl::Status status;
  for (int number = 0; number < 1000 && status.ok(); ++number) {
    status = writer.Add("unknown_" + std::to_string(number), small);
  }
  EXPECT_EQ(ReasonOf(status), Reason::kUnknownSource);
}

TEST_F(Sdk, ReadingGoesOnAfterACrashWithoutARecordTwice) {
  producer.Push("orders", Batch(IdRange(0, 4'000), 10'000)).value();
  int packages = 0;
  EXPECT_EQ(Drain([&] {
              if (++packages == 1) {
                server.Crash();
              }
            }),
            IdRange(0, 4'000));
  EXPECT_GT(retries, 0);
}

TEST_F(Sdk, AVisitorsErrorEndsTheReadingAndLeavesTheRequestRepeatable) {
  producer.Push("orders", Batch({1})).value();
  const v1::Request request = *consumer.Open().value();
  const absl::Status own = absl::UnavailableError("the target is down");
  EXPECT_EQ(
      consumer.Read(request, [&](auto&&...) { return absl::Status(own); }),
      own);
  EXPECT_THAT(Drain(), ElementsAre(1));
  EXPECT_EQ(ReasonOf(consumer.Fail(request, "late")), Reason::kStaleAttempt);
}

// With several addresses, pings are answered within seconds or never.
TEST_F(Sdk, AWriterThatIsBusyForLongKeepsItsConnection) {
  const Producer clustered(Connect({.servers = {"", ""}}));
  LuwWriter writer = clustered.Begin().value();
  ASSERT_EQ(writer.Add("orders", Batch(IdRange(0, 300), 10'000)),
            absl::OkStatus());
  absl::SleepFor(absl::Seconds(12));
  writer.Commit().value();
  EXPECT_EQ(retries, 0);
}

TEST_F(Sdk, APushWithoutAnAnswerSaysThatItsOutcomeIsUnknown) {
  const Producer hasty(Connect({.timeout = absl::Seconds(2)}));
  hasty.Push("orders", Batch({1})).value();
  server.Pause();
  const absl::Status status = hasty.Push("orders", Batch({2}), "two").status();
  server.Resume();
  EXPECT_TRUE(IsOutcomeUnknown(status)) << status;
  EXPECT_THAT(MessageOf(status), HasSubstr("the outcome is unknown"));

  producer.Push("orders", Batch({2}), "two").value();
  hasty.Push("orders", Batch({3})).value();
  EXPECT_THAT(Drain(), ElementsAre(1, 2, 3));
}

TEST_F(Sdk, APushThatReachesNoServerIsKnownNotToBeStored) {
  server.Kill();
  const Producer lost(Connect({.connect_for = absl::Milliseconds(50)}));
  const std::vector<Luw> luws(1'001, {.parts = {{"orders", Batch({1})}}});
  const auto results = lost.PushAll(luws);
  EXPECT_TRUE(IsUnreachable(results.front().status()));
  EXPECT_FALSE(IsOutcomeUnknown(results.front().status()));
  EXPECT_THAT(MessageOf(results.back().status()), HasSubstr("not sent"));
}

TEST_F(Sdk, AWaitingOpenOutlastsACrashAndEndsOnItsStop) {
  std::stop_source stop;
  const OpenOptions waiting{.wait = absl::InfiniteDuration(),
                            .stop = stop.get_token()};
  {
    const std::jthread source([&] {
      server.Crash();
      producer.Push("orders", Batch({1})).value();
    });
    EXPECT_EQ(consumer.Open(waiting).value()->end().position(), 1U);
  }
  Drain();
  const std::jthread stopper([&] {
    absl::SleepFor(absl::Milliseconds(100));
    stop.request_stop();
  });
  EXPECT_TRUE(absl::IsCancelled(consumer.Open(waiting).status()));
}

TEST_F(Sdk, AServedExtractorRunsForEachRequestAndAttachesAgainAfterACrash) {
  std::atomic<int> attachments = 0;
  int64_t runs = 0;
  const ServedExtractor extractor{
      .source = "orders",
      .run =
          [&](absl::Duration) {
            return ++runs == 2
                       ? absl::InternalError("the source is down")
                       : producer.Push("orders", Batch({runs})).status();
          },
      .on_attached =
          [&] {
            ++attachments;
            attachments.notify_all();
          }};
  const std::jthread serving([&](const std::stop_token& stop) {
    EXPECT_EQ(producer.ServeExtractor(extractor, stop), absl::OkStatus());
  });
  attachments.wait(0);
  EXPECT_THAT(Drain(), ElementsAre(1));
  EXPECT_THAT(MessageOf(consumer.Open().status()),
              HasSubstr("the source is down"));
  server.Crash();
  attachments.wait(1);
  EXPECT_THAT(Drain(), ElementsAre(3));
}

class GuardedSdk : public Sdk {
 protected:
  GuardedSdk()
      : Sdk(R"(tokens = [
  { name = "ops", secret = "the-secret-of-ops", roles = ["admin"] },
  { name = "shop", secret = "the-secret-of-shop", roles = ["producer"], sources = ["orders"] },
])",
            "the-secret-of-ops") {}
};

TEST_F(GuardedSdk, ATokenMustCoverTheDataSourceThatItTruncates) {
  Define("salaries");
  const Producer shop(Connect({.token = "the-secret-of-shop"}));
  LuwWriter writer = shop.Begin().value();
  absl::Status status = writer.Truncate("salaries");
  status.Update(writer.Commit().status());
  EXPECT_EQ(ReasonOf(status), Reason::kForbidden);
}

TEST_F(GuardedSdk, AForbiddenLuwDoesNotFailThoseThatShareItsMessage) {
  Define("salaries");
  const Producer shop(Connect({.token = "the-secret-of-shop"}));
  {
    std::vector<std::jthread> threads(12);
    for (int t = 0; t < 12; ++t) {
      threads[t] = std::jthread([&, forbidden = t % 4 == 0] {
        for (int i = 0; i < 20; ++i) {
          const auto receipt =
              shop.Push(forbidden ? "salaries" : "orders", Batch({i}));
          EXPECT_EQ(receipt.status().code(),
                    forbidden ? absl::StatusCode::kPermissionDenied
                              : absl::StatusCode::kOk);
        }
      });
    }
  }
  EXPECT_EQ(Drain().size(), 9U * 20);
}

}  // namespace
}  // namespace deltaq
