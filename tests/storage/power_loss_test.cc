#include <fmt/format.h>

#include <atomic>
#include <iostream>

#include "base/try.h"
#include "tests/storage/commit_script.h"
#include "tests/storage/power_cuts.h"

namespace deltaq::storage {
namespace {

// Cuts the power before every step of a store's creation, its commits, flushes
// and compactions, and a restart. Returns the number of cuts, or the first
// loss.
absl::StatusOr<size_t> CutAtEveryStep(uint32_t seed, bool syncing) {
  const CommitScript script(seed, 64);
  const SimulatedDisk disk;
  PowerCuts cuts(disk, seed);
  size_t count = 0;
  std::unique_ptr<RocksDbStore> store;
  Claim claim;
  for (size_t i = 0; i < script.size(); ++i) {
    if (i == 0 || i == 58) {
      store.reset();
      DQ_ASSIGN(store, RocksDbStore::Open(disk.options()));
      DQ_ASSIGN(claim, store->ClaimSystem("erp"));
      cuts.promised = i;
    }
    const Durability durability = CommitScript::durability(i);
    cuts.attempted = i + 1;
    DQ_TRY(CommitPatiently(*store, claim, script.batch(i),
                           syncing ? durability : Durability::kDeferred)
               .status);
    if (durability == Durability::kSynced) {
      cuts.promised = i + 1;
    }
    for (const PowerCuts::Cut& cut : cuts.Take()) {
      ++count;
      const auto held = script.CommitsIn(OpenAndRead(cut.disk.options()),
                                         cut.promised, cut.attempted);
      if (!held.ok()) {
        return absl::InternalError(fmt::format("seed {}, before {}: {}", seed,
                                               cut.step,
                                               held.status().ToString()));
      }
    }
  }
  return count;
}

TEST(PowerLoss, ACutAtAnyStepKeepsEverySyncedCommitAndNoPartOfAnother) {
  const size_t wanted = NumberFromEnvironment("DELTAQ_POWER_CUTS", 1);
  size_t cuts = 0;
  for (uint32_t seed = 1; cuts < wanted; ++seed) {
    const absl::StatusOr<size_t> survived = CutAtEveryStep(seed, true);
    ASSERT_TRUE(survived.ok()) << survived.status();
    cuts += *survived;
  }
  std::cout << "power cuts: " << cuts << "\n";
}

TEST(PowerLoss, IsCaughtWhenSyncingIsOff) {
  EXPECT_THAT(CutAtEveryStep(1, false).status().ToString(),
              testing::HasSubstr("does not hold the result of"));
}

// Plays a script as an engine would: after any failure it claims the system
// again, and goes on from what that claim reads.
class StubbornWriter {
 public:
  StubbornWriter(const CommitScript& script, const SimulatedDisk& disk)
      : script_(script), disk_(disk) {}

  absl::Status Play() {
    if (!Connect().ok()) {
      DQ_TRY(Connect());
    }
    while (next_ < script_.size()) {
      const Durability durability = CommitScript::durability(next_);
      const CommitResult result =
          CommitPatiently(*store_, claim_, script_.batch(next_), durability);
      if (result.outcome != CommitResult::Outcome::kCommitted) {
        DQ_TRY(Settle(result.outcome));
      } else if (++next_; durability == Durability::kSynced) {
        promised_ = next_;
      }
    }
    return AfterPowerCut(promised_, next_);
  }

 private:
  absl::Status Connect() {
    if (!store_) {
      DQ_ASSIGN(store_, RocksDbStore::Open(disk_.options()));
    }
    DQ_ASSIGN(claim_, store_->ClaimSystem("erp"));
    return absl::OkStatus();
  }

  absl::Status Settle(CommitResult::Outcome outcome) {
    DQ_TRY(Connect());
    const bool maybe = outcome == CommitResult::Outcome::kUnknown;
    DQ_ASSIGN(next_, script_.CommitsIn(ReadAll(*store_, claim_), promised_,
                                       next_ + (maybe ? 1 : 0)));
    promised_ = next_;
    return AfterPowerCut(next_, next_);
  }

  absl::Status AfterPowerCut(size_t least, size_t most) const {
    return script_
        .CommitsIn(OpenAndRead(disk_.AfterPowerCut().options()), least, most)
        .status();
  }

  const CommitScript& script_;
  const SimulatedDisk& disk_;
  std::unique_ptr<RocksDbStore> store_;
  Claim claim_;
  size_t next_ = 0;
  size_t promised_ = 0;
};

TEST(PowerLoss, AFailureOfAnyStepIsSettledByTheNextClaim) {
  const CommitScript script(2, 34);
  for (int n = 1;; ++n) {
    std::atomic<int> steps = 0;
    std::string failed;
    SimulatedDisk disk;
    disk.set_step_hook([&](std::string_view step, const std::string& path) {
      if (++steps != n) {
        return true;
      }
      failed = fmt::format("{} {}", step, path);
      return false;
    });
    const absl::Status status = StubbornWriter(script, disk).Play();
    ASSERT_TRUE(status.ok())
        << "step " << n << ", " << failed << ": " << status;
    if (failed.empty()) {
      EXPECT_GT(n, 100);
      std::cout << "failed disk operations: " << n - 1 << "\n";
      return;
    }
  }
}

}  // namespace
}  // namespace deltaq::storage
