#include "server/commit/group_commit.h"

#include "tests/server/engine/fixture.h"

namespace deltaq::server {
namespace {

class GroupCommitTest : public testing::Test {
 protected:
  absl::Status Run(std::vector<std::string> keys,
                   std::function<absl::Status(Transaction&)> apply) {
    return group_commit.Run(
        {.prefetch = [&keys](Prefetch& prefetch) { prefetch.keys = keys; },
         .apply = std::move(apply)});
  }

  std::optional<std::string> Stored(const std::string& key) {
    return claimed.GetOne(key).value();
  }

  storage::MemoryStore store;
  storage::ClaimedStore claimed{&store, store.ClaimSystem("default").value()};
  Environment environment{.now = [] { return absl::UnixEpoch(); }};
  RowMemory memory{1 << 20};
  RowStore rows{claimed, memory, 128, [] {}};
  GroupCommit group_commit{environment, claimed, rows, Catalog(), [] {}};
};

absl::Status WriteInEveryWayAndFail(Transaction& transaction) {
  transaction.Put("cfetched", "lost");
  storage::WriteBatch writes;
  writes.Put("cblind", "lost");
  transaction.Write(std::move(writes));
  transaction.EditSystem().set_head(99);
  transaction.extractors.Edit("job").set_pointer("lost");
  return Error(Reason::kInvalidArgument, "refused");
}

TEST_F(GroupCommitTest, AFailedOperationLeavesNothingBehind) {
  EXPECT_EQ(Outcome(Run({"cfetched"}, WriteInEveryWayAndFail)),
            "INVALID_ARGUMENT");
  EXPECT_EQ(Stored("cfetched"), std::nullopt);
  EXPECT_EQ(Stored("cblind"), std::nullopt);
  group_commit.ReadCatalog([](const Catalog& catalog) {
    EXPECT_EQ(catalog.system.head(), 0);
    EXPECT_THAT(catalog.extractors, IsEmpty());
  });
}

TEST_F(GroupCommitTest, AFailedStepKeepsWhatCameBeforeItInTheGroup) {
  const auto apply = [](Transaction& transaction) {
    transaction.Put("cfetched", "kept");
    transaction.EditSystem().set_head(1);
    transaction.extractors.Edit("job").set_pointer("kept");
    transaction.Atomically([&] { return WriteInEveryWayAndFail(transaction); })
        .IgnoreError();
    return absl::OkStatus();
  };
  ASSERT_EQ(Outcome(Run({"cfetched"}, apply)), "OK");
  EXPECT_EQ(Stored("cfetched"), "kept");
  EXPECT_EQ(Stored("cblind"), std::nullopt);
  group_commit.ReadCatalog([](const Catalog& catalog) {
    EXPECT_EQ(catalog.system.head(), 1);
    EXPECT_EQ(catalog.extractors.at("job").pointer(), "kept");
  });
}

using GroupCommitDeathTest = GroupCommitTest;

TEST_F(GroupCommitDeathTest, AKeyThatWasNotPrefetchedCannotReadAsAbsent) {
  const auto apply = [](Transaction& transaction) {
    transaction.Get("cother");
    return absl::OkStatus();
  };
  EXPECT_DEATH(Run({"cfetched"}, apply).IgnoreError(), "prefetched");
}

TEST_F(GroupCommitDeathTest, ABlindWriteCannotHideFromALaterRead) {
  const auto apply = [](Transaction& transaction) {
    storage::WriteBatch writes;
    writes.Put("cfetched", "blind");
    transaction.Write(std::move(writes));
    return absl::OkStatus();
  };
  EXPECT_DEATH(Run({"cfetched"}, apply).IgnoreError(), "prefetched");
}

}  // namespace
}  // namespace deltaq::server
