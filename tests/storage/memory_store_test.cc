#include "storage/memory_store.h"

#include "deltaq/errors.h"
#include "tests/storage/store_contract.h"

namespace deltaq::storage {
namespace {

TEST(MemoryStore, ACrashDropsWhatNoSyncFollowedAndVoidsTheClaim) {
  MemoryStore store;
  const Claim claim = store.ClaimSystem("erp").value();
  ASSERT_TRUE(
      Commits(store, claim, Puts({{"ca", "1"}}), Durability::kDeferred));
  ASSERT_TRUE(Commits(store, claim, Puts({{"cb", "2"}})));
  WriteBatch batch = Puts({{"ca", "3"}, {"cc", "4"}});
  batch.DeleteRange({"ca", "cc"});
  ASSERT_TRUE(Commits(store, claim, batch, Durability::kDeferred));

  store.Crash();
  EXPECT_EQ(ReasonOf(store.CheckClaim(claim)), Reason::kNotOwner);
  EXPECT_EQ(ReadAll(store, store.ClaimSystem("erp").value()).value(),
            (Items{{"ca", "1"}, {"cb", "2"}}));
}

TEST(MemoryStore, EachFaultHasItsOutcomeAndEffect) {
  using Fault = MemoryStore::Fault;
  using Outcome = CommitResult::Outcome;
  for (const auto& [fault, outcome, written] :
       {std::tuple(Fault::kNone, Outcome::kCommitted, 1U),
        std::tuple(Fault::kRejected, Outcome::kRejected, 0U),
        std::tuple(Fault::kUnknownWritten, Outcome::kUnknown, 1U),
        std::tuple(Fault::kUnknownLost, Outcome::kUnknown, 0U)}) {
    MemoryStore store;
    const Claim claim = store.ClaimSystem("erp").value();
    store.set_commit_hook([f = fault](const WriteBatch&) { return f; });
    EXPECT_EQ(
        store.Commit(claim, Puts({{"ca", "1"}}), Durability::kSynced).outcome,
        outcome);
    EXPECT_EQ(ReadAll(store, claim)->size(), written);
  }
}

TEST(MemoryStore, HooksMayCallTheStoreAndFailReads) {
  MemoryStore store;
  const Claim claim = store.ClaimSystem("erp").value();
  store.set_commit_hook([&](const WriteBatch&) {
    store.Crash();
    return MemoryStore::Fault::kNone;
  });
  EXPECT_FALSE(Commits(store, claim, Puts({{"ca", "1"}})));
  store.set_read_hook([] { return Error(Reason::kDamaged, "a flipped bit"); });
  EXPECT_EQ(ReasonOf(ReadAll(store, claim).status()), Reason::kDamaged);
}

}  // namespace
}  // namespace deltaq::storage
