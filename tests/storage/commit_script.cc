#include "tests/storage/commit_script.h"

#include <fmt/format.h>

#include <chrono>
#include <cstdlib>
#include <random>
#include <thread>

#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/memory_store.h"

namespace deltaq::storage {

CommitScript::CommitScript(uint32_t seed, size_t commits) : states_(1) {
  std::mt19937 random(seed);
  const auto value = [&](size_t most) {
    return std::string(random() % most, "\0abc"[random() % 4]);
  };
  MemoryStore model;
  const Claim claim = model.ClaimSystem("erp").value();
  for (size_t i = 0; i < commits; ++i) {
    WriteBatch& batch = batches_.emplace_back();
    batch.Put("chead", std::to_string(i));
    batch.Put(fmt::format("l{:04}", i), value(i % 30 < 24 ? 1500 : 90'000));
    batch.Put(fmt::format("r{}", random() % 20), value(300));
    batch.Delete(fmt::format("r{}", random() % 20));
    if (i % 10 == 9) {
      batch.DeleteRange({"l", fmt::format("l{:04}", i - 8)});
    }
    EXPECT_TRUE(Commits(model, claim, batch));
    states_.push_back(ReadAll(model, claim).value());
  }
}

void CommitScript::Play(Store& store, size_t begin, size_t end) const {
  const Claim claim = store.ClaimSystem("erp").value();
  for (size_t i = begin; i < end; ++i) {
    ASSERT_EQ(CommitPatiently(store, claim, batches_[i]).status,
              absl::OkStatus());
  }
}

absl::StatusOr<size_t> CommitScript::CommitsIn(
    const absl::StatusOr<Items>& items, size_t least, size_t most) const {
  DQ_TRY(items.status());
  for (size_t commits = least; commits <= most; ++commits) {
    if (*items == states_[commits]) {
      return commits;
    }
  }
  return absl::InternalError(fmt::format(
      "the store does not hold the result of {} to {} commits", least, most));
}

CommitResult CommitPatiently(Store& store, const Claim& claim,
                             const WriteBatch& batch, Durability durability) {
  CommitResult result;
  Eventually([&] {
    result = store.Commit(claim, batch, durability);
    return ReasonOf(result.status) != Reason::kOverloaded;
  });
  return result;
}

absl::StatusOr<Items> OpenAndRead(const RocksDbOptions& options) {
  DQ_ASSIGN(const auto store, RocksDbStore::Open(options));
  DQ_ASSIGN(const Claim claim, store->ClaimSystem("erp"));
  absl::StatusOr<Items> items = ReadAll(*store, claim);
  // A compaction that meets damage voids the claim, and the next one says why.
  if (ReasonOf(items.status()) == Reason::kNotOwner) {
    DQ_TRY(store->ClaimSystem("erp").status());
  }
  return items;
}

bool Eventually(const std::function<bool()>& condition) {
  using std::chrono::steady_clock;
  const auto deadline = steady_clock::now() + std::chrono::minutes(1);
  while (!condition()) {
    if (steady_clock::now() > deadline) {
      return false;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

size_t NumberFromEnvironment(const char* name, size_t usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoul(text) : usual;
}

}  // namespace deltaq::storage
