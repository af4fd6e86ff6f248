// What an extractor job keeps beside its pointer.

#include <map>

#include "server/format/keys.h"
#include "server/upkeep/check_store.h"
#include "tests/server/engine/state_fixture.h"

namespace deltaq::server {
namespace {

using Memos = std::map<std::string, std::string>;

class MemosTest : public StateTest {
 protected:
  void SetUp() override {
    StateTest::SetUp();
    Create("AIMD");
  }

  v1::ExtractorStatus Job(const std::string& job = "j") {
    return engine()
        .GetExtractor(
            FromText<v1::GetExtractorRequest>("source: 's' job: '" + job + "'"))
        ->extractor();
  }

  v1::ExtractorRun RunWith(const Memos& memos, const std::string& job = "j") {
    v1::ExtractorRun run;
    run.set_source("s");
    run.set_job(job);
    run.set_revision(Job(job).revision());
    run.mutable_memos()->insert(memos.begin(), memos.end());
    return run;
  }

  std::string Store(const v1::ExtractorRun& run, const Lines& lines = {}) {
    v1::PushRequest push;
    *push.mutable_luw()->mutable_extractor() = run;
    if (!lines.empty()) {
      *push.mutable_luw()->add_records() = ToRecords("s", lines);
    }
    return Outcome(Push(std::move(push)));
  }

  Memos Listed(const std::string& job = "j") {
    auto request =
        FromText<v1::ListMemosRequest>("source: 's' job: '" + job + "'");
    Memos memos;
    pages = 0;
    do {
      const v1::ListMemosResponse page = engine().ListMemos(request).value();
      EXPECT_LT(page.ByteSizeLong(), kStockMessageBytes);
      for (const auto& [name, memo] : page.memos()) {
        EXPECT_TRUE(memos.emplace(name, memo).second);
      }
      request.set_page_token(page.next_page_token());
      ++pages;
    } while (!request.page_token().empty());
    return memos;
  }

  storage::ClaimedStore Claim() {
    return {&rig.store, rig.store.ClaimSystem("default").value()};
  }
  void Lose(const std::string& key) {
    storage::WriteBatch batch;
    batch.Delete(key);
    ASSERT_TRUE(Claim().Commit(batch, storage::Durability::kSynced).ok());
  }
  std::string CheckWholeStore() {
    storage::ClaimedStore store = Claim();
    std::string outcome = Outcome(CheckStore(store));
    Restart();
    return outcome;
  }

  int pages = 0;
};

TEST_F(MemosTest, ARunReplacesAndDeletesTheMemosThatItNames) {
  ASSERT_EQ(Store(RunWith({{"a", "1"}, {"b", "2"}, {"c", "3"}})), "OK");
  ASSERT_EQ(Store(RunWith({{"a", "other"}}, "j2")), "OK");
  ASSERT_EQ(Store(RunWith({{"a", "4"}, {"b", ""}, {"never", ""}})), "OK");
  EXPECT_EQ(CheckWholeStore(), "OK");
  EXPECT_EQ(Listed(), (Memos{{"a", "4"}, {"c", "3"}}));
  EXPECT_EQ(Listed("j2"), (Memos{{"a", "other"}}));
  EXPECT_THAT(Listed("unknown"), IsEmpty());
}

TEST_F(MemosTest, ARefusedLuwLeavesTheMemosAsTheyWere) {
  v1::ExtractorRun run = RunWith({{"a", "1"}});
  ASSERT_EQ(Store(run), "OK");
  (*run.mutable_memos())["a"] = "2";
  EXPECT_EQ(Store(run), "POINTER_MOVED");
  EXPECT_EQ(Store(RunWith({{"a", "3"}}), {",,a,1"}), "INVALID_RECORD");
  run.set_concurrent(true);
  EXPECT_EQ(Store(run), "INVALID_ARGUMENT");
  EXPECT_EQ(Listed(), (Memos{{"a", "1"}}));
}

TEST_F(MemosTest, AnUploadsMemosAndRecordsSurviveACrashTogether) {
  for (int steps = 0;; ++steps) {
    const std::string key = std::to_string(steps + 1);
    const auto upload = engine().BeginUpload({}).value();
    ASSERT_TRUE(upload->Add(ToRecords("s", {"," + key + ",a,1"})).ok());
    v1::UploadCommit commit;
    *commit.mutable_extractor() = RunWith({{key, "done"}});
    upload->Commit(commit, [](const auto&) {});
    for (int i = 0; i < steps && !rig.tasks.empty(); ++i) {
      rig.RunTask();
    }
    const bool finished = rig.tasks.empty();
    Restart();
    EXPECT_EQ(Listed().count(key), Pull("dwh").size()) << steps;
    if (finished) {
      EXPECT_TRUE(Listed().contains(key));
      EXPECT_FALSE(Listed().contains("1"));
      return;
    }
  }
}

TEST_F(MemosTest, TenThousandMemosGoInOneRunAndComeBackInPages) {
  Memos memos;
  for (int i = 0; i < 10'000; ++i) {
    memos["table " + std::to_string(i)] = std::to_string(i).append(3000, '\0');
  }
  ASSERT_EQ(Store(RunWith(memos)), "OK");
  EXPECT_TRUE(Listed() == memos);
  EXPECT_GT(pages, 20);
}

TEST_F(MemosTest, MemosOverALimitAreRefused) {
  const std::string largest(size_t{1} << 20, 'x');
  EXPECT_EQ(Store(RunWith({{"", "1"}})), "INVALID_ARGUMENT");
  EXPECT_EQ(Store(RunWith({{std::string(513, 'n'), "1"}})), "LIMIT_EXCEEDED");
  EXPECT_EQ(Store(RunWith({{"a", largest + "x"}})), "LIMIT_EXCEEDED");
  Memos memos;
  for (int i = 0; i < 64; ++i) {
    memos[std::to_string(i)] = largest;
  }
  EXPECT_EQ(Store(RunWith(memos)), "LIMIT_EXCEEDED");

  memos = {{std::string(512, 'n'), largest}};
  for (int i = 1; i < 50'000; ++i) {
    memos[std::to_string(i)] = "x";
  }
  ASSERT_EQ(Store(RunWith(memos)), "OK");
  EXPECT_EQ(Store(RunWith({{"more", "x"}})), "LIMIT_EXCEEDED");
  EXPECT_EQ(Store(RunWith({{"more", "x"}, {"1", ""}, {"2", "y"}})), "OK");
}

TEST_F(MemosTest, MemosGoWithARefillAndWithTheirDataSource) {
  ASSERT_EQ(Store(RunWith({{"a", "1"}})), "OK");
  ASSERT_TRUE(engine()
                  .ApplySource(FromText<v1::ApplySourceRequest>(
                      "source { name: 's' process: 'AIM' keep_state: true "
                      "fields { name: 'K' type: 'text' key: true } } "
                      "drop_fields: ['C', 'Q'] allow_refill: true"))
                  ->emptied());
  EXPECT_THAT(rig.KeysUnder(keys::kMemos), IsEmpty());
  ASSERT_EQ(Store(RunWith({{"b", "2"}})), "OK");
  EXPECT_EQ(CheckWholeStore(), "OK");
  ASSERT_TRUE(engine()
                  .DeleteSubscription(FromText<v1::DeleteSubscriptionRequest>(
                      "subscription: 'dwh'"))
                  .ok());
  ASSERT_TRUE(
      engine()
          .DeleteSource(FromText<v1::DeleteSourceRequest>("source: 's'"))
          .ok());
  EXPECT_THAT(rig.KeysUnder(keys::kMemos), IsEmpty());
}

TEST_F(MemosTest, TheStoreCheckNoticesALostMemoAndASalvageKeepsTheOthers) {
  ASSERT_EQ(Store(RunWith({{"a", "1"}, {"b", "2"}})), "OK");
  ASSERT_EQ(Store(RunWith({{"c", "3"}}, "lost")), "OK");
  Lose(keys::Memos(SourceId{1}, "j") + "a");
  Lose(keys::Named(keys::kExtractors, keys::JobName("s", "lost")));
  EXPECT_EQ(CheckWholeStore(), "DAMAGED");
  ASSERT_EQ(Outcome(Salvage()), "OK");
  EXPECT_EQ(CheckWholeStore(), "OK");
  EXPECT_EQ(Listed(), (Memos{{"b", "2"}}));
  EXPECT_THAT(Listed("lost"), IsEmpty());
}

TEST_F(MemosTest, TheRetainedLogIsAsTheLatestRunThatKnewItHasSaid) {
  ASSERT_EQ(Store(RunWith({})), "OK");
  EXPECT_FALSE(Job().has_retained_log_bytes());
  v1::ExtractorRun run = RunWith({});
  run.set_concurrent(true);
  run.set_retained_log_bytes(7);
  ASSERT_EQ(Store(run), "OK");
  ASSERT_EQ(Store(RunWith({})), "OK");
  Restart();
  EXPECT_EQ(Job().retained_log_bytes(), 7);
  run.set_retained_log_bytes(0);
  ASSERT_EQ(Store(run), "OK");
  EXPECT_TRUE(Job().has_retained_log_bytes());
  EXPECT_EQ(Job().retained_log_bytes(), 0);
}

TEST_F(MemosTest, HeartbeatsAddNoKeyAndWakeNoConsumer) {
  uint64_t number = 0;
  const auto beat = [&] {
    v1::PushRequest push;
    push.mutable_sequence()->set_producer("p");
    push.mutable_sequence()->set_number(++number);
    push.mutable_sequence()->set_lowest_unanswered(number);
    *push.mutable_luw()->mutable_extractor() = RunWith({});
    push.mutable_luw()->mutable_extractor()->set_pointer(
        std::to_string(number));
    ASSERT_TRUE(Push(std::move(push)).ok());
    rig.now += absl::Seconds(5);
    ASSERT_TRUE(engine().Tick().ok());
  };
  std::map<std::string, size_t> written;
  rig.store.set_commit_hook([&](const storage::WriteBatch& batch) {
    for (const auto& change : batch.changes) {
      written[change.key] = change.value.size();
    }
    return storage::MemoryStore::Fault::kNone;
  });
  bool woken = false;
  const auto watch = Watch("dwh", [&woken] { woken = true; });
  while (number < 1000) {
    beat();
  }
  rig.store.set_commit_hook({});
  // The head, the producer's latest receipt and the job.
  EXPECT_EQ(written.size(), 3);
  EXPECT_THAT(written,
              testing::Each(testing::Pair(testing::_, testing::Lt(64))));
  EXPECT_FALSE(woken);
  EXPECT_EQ(Open("dwh")->id(), 0);
}

}  // namespace
}  // namespace deltaq::server
