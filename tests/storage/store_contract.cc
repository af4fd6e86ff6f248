#include "tests/storage/store_contract.h"

#include <fmt/format.h>

#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/memory_store.h"

namespace deltaq::storage {

void StoreContract::SetUp() {
  store = GetParam()();
  ASSERT_NE(store, nullptr);
  claim = store->ClaimSystem("erp").value();
}

testing::AssertionResult Commits(Store& store, const Claim& claim,
                                 const WriteBatch& batch,
                                 Durability durability) {
  const CommitResult result = store.Commit(claim, batch, durability);
  if (result.outcome == CommitResult::Outcome::kCommitted) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << result.status;
}

WriteBatch Puts(const Items& items) {
  WriteBatch batch;
  for (const auto& [key, value] : items) {
    batch.Put(key, value);
  }
  return batch;
}

absl::StatusOr<Items> ReadAll(Store& store, const Claim& claim) {
  Items items;
  for (const std::string area : {"c", "l", "r"}) {
    KeyRange range{area, area + std::string(8, '\xff')};
    for (bool more = true; more;) {
      DQ_ASSIGN(const Page page, store.Scan(claim, range, size_t{1} << 16));
      items.insert(page.items.begin(), page.items.end());
      more = page.more && !page.items.empty();
      if (more) {
        range.begin = page.items.back().first + '\0';
      }
    }
  }
  return items;
}

namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

TEST_P(StoreContract, GetAnswersEachKeyInTheOrderAsked) {
  ASSERT_TRUE(
      Commits(*store, claim,
              Puts({{"ca", "1"}, {"la", "2"}, {"ra", ""}, {"rb", "4"}})));
  const std::vector<std::string> keys = {"rb", "la", "rx", "ca", "ra", "rb"};
  EXPECT_THAT(store->Get(claim, keys, SIZE_MAX).value(),
              ElementsAre("4", "2", std::nullopt, "1", "", "4"));
  EXPECT_THAT(store->Get(claim, {}, SIZE_MAX).value(), IsEmpty());
}

TEST_P(StoreContract, GetAnswersThousandsOfKeysAtOnce) {
  Items items;
  std::vector<std::string> keys;
  std::vector<std::optional<std::string>> expected(3001);
  for (size_t i = 0; i < expected.size(); ++i) {
    keys.push_back("r" + std::to_string(i));
    if (i % 7 != 0) {
      expected[i] = items[keys.back()] = std::to_string(i * i);
    }
  }
  ASSERT_TRUE(Commits(*store, claim, Puts(items)));
  EXPECT_EQ(store->Get(claim, keys, SIZE_MAX).value(), expected);
}

TEST_P(StoreContract, GetRefusesValuesBeyondItsLimit) {
  Items items;
  std::vector<std::string> keys = {"rabsent"};
  for (int i = 0; i < 600; ++i) {
    keys.push_back("r" + std::to_string(i));
    items[keys.back()] = std::string(10, 'v');
  }
  ASSERT_TRUE(Commits(*store, claim, Puts(items)));
  EXPECT_EQ(store->Get(claim, keys, 6000).value().back(), "vvvvvvvvvv");
  EXPECT_EQ(store->Get(claim, keys, 5999).status(), TooMuchAtOnce());
  EXPECT_EQ(store->Get(claim, keys, 0).status(), TooMuchAtOnce());
  EXPECT_THAT(store->Get(claim, {keys.data(), 1}, 0).value(),
              ElementsAre(std::nullopt));
}

TEST_P(StoreContract, QuickDeletionsAddUpToTheirRangeAndNoMore) {
  Items items = {{"ra", "kept"}, {"rc", "kept"}};
  for (int i = 0; i < 40; ++i) {
    items["rb" + std::to_string(i)] = std::string(1 << 20, 'v');
  }
  ASSERT_TRUE(Commits(*store, claim, Puts(items)));
  for (KeyRange rest{"rb", "rc"}; rest.begin != rest.end;) {
    const std::string end = store->EndOfQuickDeletion(claim, rest).value();
    ASSERT_GT(end, rest.begin);
    WriteBatch batch;
    batch.DeleteRange({std::exchange(rest.begin, end), end});
    ASSERT_TRUE(Commits(*store, claim, batch));
  }
  EXPECT_THAT(store->Scan(claim, {"r", "s"}, 1000).value().items,
              ElementsAre(Key("ra"), Key("rc")));
}

TEST_P(StoreContract, KeysAreOrderedAsUnsignedBytes) {
  const std::vector keys = {"r"s,     "r\0"s,   "r\0\0"s, "r\x01"s,
                            "r\x7f"s, "r\x80"s, "r\xff"s};
  for (const std::string& key : keys) {
    ASSERT_TRUE(Commits(*store, claim, Puts({{key, key}})));
  }
  const Page page = store->Scan(claim, {"r", "r\xff\xff"}, 1000).value();
  ASSERT_EQ(page.items.size(), keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    EXPECT_EQ(page.items[i], std::pair(keys[i], keys[i]));
  }
}

TEST_P(StoreContract, ScanTakesItsBeginButNotItsEnd) {
  ASSERT_TRUE(Commits(*store, claim,
                      Puts({{"l1", ""}, {"l2", ""}, {"l3", ""}, {"l4", ""}})));
  const Page page = store->Scan(claim, {"l2", "l4"}, 1000).value();
  EXPECT_THAT(page.items, ElementsAre(Key("l2"), Key("l3")));
  EXPECT_FALSE(page.more);
  EXPECT_THAT(store->Scan(claim, {"l2", "l2"}, 1000)->items, IsEmpty());
  EXPECT_THAT(store->Scan(claim, {"l3", "l2"}, 1000)->items, IsEmpty());
}

TEST_P(StoreContract, ScanStopsAtTheItemThatReachesTheLimit) {
  const std::string value(98, 'v');
  ASSERT_TRUE(Commits(*store, claim,
                      Puts({{"l1", value}, {"l2", value}, {"l3", value}})));
  for (const auto& [limit, count] :
       std::map<size_t, size_t>{{0, 1}, {100, 1}, {101, 2}, {200, 2}}) {
    const Page page = store->Scan(claim, {"l", "l9"}, limit).value();
    EXPECT_EQ(page.items.size(), count) << limit;
    EXPECT_TRUE(page.more) << limit;
  }
}

TEST_P(StoreContract, ChangesTakeEffectInTheirOrder) {
  WriteBatch batch = Puts({{"r1", "a"}, {"r2", "a"}, {"r3", "a"}, {"r4", "a"}});
  batch.DeleteRange({"r1", "r4"});
  batch.Put("r2", "b");
  batch.Put("r2", "c");
  batch.Put("r5", "a");
  batch.Delete("r5");
  batch.Delete("r6");
  batch.Put("r6", "a");
  batch.DeleteRange({"r4", "r4"});
  batch.DeleteRange({"r9", "r1"});
  ASSERT_TRUE(Commits(*store, claim, batch));
  EXPECT_EQ(ReadAll(*store, claim).value(),
            (Items{{"r2", "c"}, {"r4", "a"}, {"r6", "a"}}));
}

TEST_P(StoreContract, AnEmptyBatchCommits) {
  EXPECT_TRUE(Commits(*store, claim, {}));
}

TEST_P(StoreContract, TakesTheLongestKeyAndALargeValue) {
  std::mt19937 random(1);
  std::string key = "l";
  while (key.size() < kMaxKeyBytes) {
    key.push_back(static_cast<char>(random() % 255));
  }
  const Items items = {{key, std::string(size_t{5} << 20, 'v')}};
  ASSERT_TRUE(Commits(*store, claim, Puts(items)));
  EXPECT_TRUE(ReadAll(*store, claim).value() == items);
}

TEST_P(StoreContract, SystemsAreApartEvenIfOneNameStartsTheOther) {
  const Claim other = store->ClaimSystem("erpc").value();
  ASSERT_TRUE(Commits(*store, claim, Puts({{"cca", "1"}})));
  ASSERT_TRUE(Commits(*store, other, Puts({{"ca", "2"}})));
  EXPECT_EQ(ReadAll(*store, claim).value(), (Items{{"cca", "1"}}));

  WriteBatch wipe;
  wipe.DeleteRange({"c", "c\xff"});
  ASSERT_TRUE(Commits(*store, claim, wipe));
  EXPECT_EQ(ReadAll(*store, other).value(), (Items{{"ca", "2"}}));
}

TEST_P(StoreContract, ListsEverySystemEverClaimed) {
  ASSERT_TRUE(store->ClaimSystem("crm").ok());
  ASSERT_TRUE(store->ClaimSystem("crm").ok());
  EXPECT_THAT(store->ListSystems().value(),
              testing::UnorderedElementsAre("crm", "erp"));
}

TEST_P(StoreContract, ANewClaimVoidsTheOldOneAndSeesItsCommits) {
  ASSERT_TRUE(
      Commits(*store, claim, Puts({{"ca", "1"}}), Durability::kDeferred));
  ASSERT_TRUE(Commits(*store, claim, Puts({{"cb", "2"}})));
  EXPECT_TRUE(store->CheckClaim(claim).ok());
  const Claim next = store->ClaimSystem("erp").value();

  const std::vector<std::string> keys = {"ca"};
  EXPECT_EQ(ReasonOf(store->CheckClaim(claim)), Reason::kNotOwner);
  EXPECT_EQ(ReasonOf(store->Get(claim, keys, SIZE_MAX).status()),
            Reason::kNotOwner);
  EXPECT_EQ(ReasonOf(ReadAll(*store, claim).status()), Reason::kNotOwner);
  const CommitResult late =
      store->Commit(claim, Puts({{"ca", "late"}}), Durability::kSynced);
  EXPECT_EQ(late.outcome, CommitResult::Outcome::kRejected);
  EXPECT_EQ(ReasonOf(late.status), Reason::kNotOwner);
  EXPECT_EQ(ReadAll(*store, next).value(), (Items{{"ca", "1"}, {"cb", "2"}}));
}

TEST_P(StoreContract, NoCommitSlipsInAfterANewClaim) {
  for (int round = 0; round < 10; ++round) {
    std::atomic<int> committed = 0;
    std::jthread writer([&, old = claim] {
      while (
          Commits(*store, old, Puts({{"cn", std::to_string(committed + 1)}}))) {
        ++committed;
        committed.notify_one();
      }
    });
    committed.wait(0);
    claim = store->ClaimSystem("erp").value();
    const Items seen = ReadAll(*store, claim).value();
    writer.join();
    EXPECT_EQ(seen, (Items{{"cn", std::to_string(committed)}}));
  }
}

TEST_P(StoreContract, AReadSeesOneMomentAcrossAreas) {
  std::atomic<bool> done = false;
  std::jthread writer([&] {
    for (int i = 0; i < 200; ++i) {
      const std::string value = std::to_string(i);
      EXPECT_TRUE(Commits(*store, claim,
                          Puts({{"ca", value}, {"la", value}, {"ra", value}}),
                          Durability::kDeferred));
    }
    done = true;
  });
  const std::vector<std::string> keys = {"ca", "la", "ra"};
  while (!done) {
    const auto values = store->Get(claim, keys, SIZE_MAX).value();
    ASSERT_THAT(values, testing::Each(values[0]));
  }
}

TEST_P(StoreContract, RandomBatchesLeaveWhatAMapWould) {
  std::mt19937 random(7);
  Items model;
  for (int round = 0; round < 100; ++round) {
    WriteBatch batch;
    for (int change = 0; change < 10; ++change) {
      const char area = "clr"[random() % 3];
      const uint32_t number = random() % 40;
      const std::string key = fmt::format("{}{:02}", area, number);
      if (const uint32_t kind = random() % 10; kind < 7) {
        batch.Put(key, model[key] = std::to_string(random()));
      } else if (kind < 9) {
        batch.Delete(key);
        model.erase(key);
      } else {
        const std::string end = fmt::format("{}{:02}", area, number + 5);
        batch.DeleteRange({key, end});
        model.erase(model.lower_bound(key), model.lower_bound(end));
      }
    }
    ASSERT_TRUE(Commits(*store, claim, batch, Durability::kDeferred));
    ASSERT_EQ(ReadAll(*store, claim).value(), model) << "round " << round;
  }
}

std::shared_ptr<Store> MakeMemoryStore() {
  return std::make_shared<MemoryStore>();
}

INSTANTIATE_TEST_SUITE_P(Memory, StoreContract,
                         testing::Values(&MakeMemoryStore));

}  // namespace
}  // namespace deltaq::storage
