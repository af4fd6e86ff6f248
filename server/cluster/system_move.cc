#include "server/cluster/system_move.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "server/cluster/copy_keys.h"
#include "server/cluster/database_upkeep.h"
#include "spdlog/spdlog.h"

namespace deltaq::server {
namespace {

// Commits are held after a round of catching up that was this quick, or so
// small that its time was all round trips.
constexpr std::chrono::milliseconds kQuickRound(100);
constexpr uint64_t kSmallRoundBytes = uint64_t{256} << 10;
// Each round after these slows the commits more, so that the copy gains on
// them.
constexpr int kRoundsAtFullSpeed = 3;
constexpr int kMaxRounds = 30;

}  // namespace

SystemMove::SystemMove(const Databases& databases, Database& source,
                       Database& target, Engine& engine, Options options)
    : databases_(databases),
      source_(source),
      target_(target),
      engine_(engine),
      options_(std::move(options)) {
  DQ_CHECK(&source != &target, "a move leads to another database");
}

absl::StatusOr<SystemMove::Moved> SystemMove::Run() {
  const std::string& system = options_.system;
  DQ_TRY(target_.membership().RefreshRoster());
  const storage::Claim claim = source_.store().StartTracking(system);
  // The claim is the engine's unless that has closed.
  const absl::Status status =
      engine_.closed() ? NotOwnerError(system, "") : CopyAndHandOver(claim);
  if (status.ok()) {
    engine_.Close();
  }
  source_.store().StopTracking(system);
  if (status.ok()) {
    spdlog::info("moved source system {} from database {} to {}", system,
                 source_.name(), target_.name());
    return moved_;
  }
  if (!source_.directory().AbandonDeparture(system, options_.id).ok()) {
    // The next engine's claim abandons it too.
    engine_.Close();
  }
  // A void claim on the copy says nothing about the system's owner.
  const Reason reason = ReasonOf(status) == Reason::kNotOwner
                            ? Reason::kUnavailable
                            : ReasonOf(status);
  return Error(reason,
               fmt::format("the move of source system {} to database {} "
                           "has stopped: {}",
                           system, target_.name(), MessageOf(status)));
}

void SystemMove::Cancel() {
  const MutexLock lock(mutex_);
  cancelled_ = true;
  if (copy_) {
    copy_->Close();
  }
}

absl::Status SystemMove::CopyAndHandOver(const storage::Claim& claim) {
  const std::string& system = options_.system;
  DQ_ASSIGN(const uint64_t moves,
            source_.directory().BeginDeparture(claim, options_.id));
  DQ_ASSIGN(storage::ClaimedStore * copy, BeginArrival(moves));
  spdlog::info("copying source system {} to database {}", system,
               target_.name());
  storage::ClaimedStore original(&source_.store(), claim);
  DQ_ASSIGN(moved_.copied_bytes, CopyKeys(ChangedKeys::All(), original, *copy));

  DQ_TRY(CatchUpAndHold(original, *copy));
  source_.store().ReleaseCommits(system);
  DQ_TRY(options_.check(*copy));

  DQ_TRY(CatchUpAndHold(original, *copy));
  // If the new database has failed over, it may lack some of the copy.
  DQ_TRY(copy->CheckClaim());
  DQ_TRY(source_.directory().HandOver(claim, options_.id, target_.name()));
  DQ_TRY(target_.directory().Admit(system, options_.id));
  // The next heartbeat would show it too.
  target_.membership().RefreshRoster().IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<storage::ClaimedStore*> SystemMove::BeginArrival(
    uint64_t moves) {
  DQ_TRY(SettleArrival(databases_, target_, options_.system));
  DQ_ASSIGN(storage::Claim claim, target_.directory().BeginArrival(
                                      options_.system, options_.id,
                                      {source_.name(), moves}, options_.owner));
  const MutexLock lock(mutex_);
  copy_.emplace(&target_.store(), std::move(claim));
  if (cancelled_) {
    copy_->Close();
  }
  return &*copy_;
}

absl::Status SystemMove::CatchUpAndHold(storage::ClaimedStore& original,
                                        storage::ClaimedStore& copy) {
  using Clock = std::chrono::steady_clock;
  TrackingStore& store = source_.store();
  for (int round = 1; round <= kMaxRounds; ++round) {
    store.SlowCommits(options_.system,
                      1 + std::max(0, round - kRoundsAtFullSpeed));
    const Clock::time_point begun = Clock::now();
    DQ_ASSIGN(const uint64_t bytes, CopyChanges(original, copy));
    if (Clock::now() - begun < kQuickRound || bytes < kSmallRoundBytes) {
      store.SlowCommits(options_.system, 1);
      moved_.paused_at = Clock::now();
      DQ_TRY(store.HoldCommits(options_.system));
      return CopyChanges(original, copy).status();
    }
  }
  return Error(Reason::kLimitExceeded,
               "it changes faster than the new database takes the changes; "
               "move it at a quieter time");
}

absl::StatusOr<uint64_t> SystemMove::CopyChanges(
    storage::ClaimedStore& original, storage::ClaimedStore& copy) {
  DQ_ASSIGN(const ChangedKeys changed,
            source_.store().TakeChanges(options_.system));
  DQ_ASSIGN(const uint64_t bytes, CopyKeys(changed, original, copy));
  moved_.copied_bytes += bytes;
  return bytes;
}

}  // namespace deltaq::server
