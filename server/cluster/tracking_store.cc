#include "server/cluster/tracking_store.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/check.h"
#include "deltaq/errors.h"

namespace deltaq::server {
namespace {

constexpr std::chrono::seconds kMaxWaitForCommits(3);
// An engine reports trouble if a commit takes several seconds.
constexpr std::chrono::seconds kMaxDelayOfCommit(1);

}  // namespace

template <typename Call>
auto TrackingStore::Timed(const Call& call) {
  std::multiset<Clock::time_point>::iterator start;
  {
    const MutexLock lock(mutex_);
    start = call_starts_.insert(Clock::now());
  }
  auto result = call();
  const MutexLock lock(mutex_);
  call_starts_.erase(start);
  return result;
}

TrackingStore::Clock::duration TrackingStore::longest_wait() const {
  const MutexLock lock(mutex_);
  return call_starts_.empty() ? Clock::duration::zero()
                              : Clock::now() - *call_starts_.begin();
}

storage::Claim TrackingStore::StartTracking(const std::string& system) {
  const MutexLock lock(mutex_);
  Commits& commits = commits_[system];
  DQ_CHECK(!commits.changed, "a source system has one move at a time");
  commits.changed.emplace();
  return {system, commits.token};
}

void TrackingStore::StopTracking(const std::string& system) {
  const MutexLock lock(mutex_);
  Commits& commits = commits_[system];
  commits.changed.reset();
  commits.held = false;
  commits.slowdown = 1;
  commits_changed_.NotifyAll();
}

absl::StatusOr<ChangedKeys> TrackingStore::TakeChanges(
    const std::string& system) {
  const MutexLock lock(mutex_);
  Commits& commits = commits_[system];
  DQ_CHECK(commits.changed.has_value(), "the source system is being tracked");
  if (commits.in_doubt) {
    return Error(Reason::kUnavailable,
                 "the outcome of a commit is unknown; try again");
  }
  return std::exchange(*commits.changed, ChangedKeys());
}

absl::Status TrackingStore::HoldCommits(const std::string& system) {
  const Clock::time_point deadline = Clock::now() + kMaxWaitForCommits;
  const MutexLock lock(mutex_);
  Commits& commits = commits_[system];
  commits.held = true;
  while (commits.running != 0 && commits_changed_.WaitUntil(mutex_, deadline)) {
  }
  return commits.running == 0
             ? absl::OkStatus()
             : Error(Reason::kOverloaded,
                     "a commit has been waiting for seconds; try again");
}

void TrackingStore::ReleaseCommits(const std::string& system) {
  const MutexLock lock(mutex_);
  commits_[system].held = false;
  commits_changed_.NotifyAll();
}

void TrackingStore::SlowCommits(const std::string& system, int factor) {
  const MutexLock lock(mutex_);
  commits_[system].slowdown = factor;
}

absl::StatusOr<std::vector<std::string>> TrackingStore::ListSystems() {
  return Timed([&] { return store_.ListSystems(); });
}

absl::StatusOr<storage::Claim> TrackingStore::ClaimSystem(
    const std::string& system) {
  auto claim = Timed([&] { return store_.ClaimSystem(system); });
  if (claim.ok()) {
    const MutexLock lock(mutex_);
    Commits& commits = commits_[system];
    commits.token = claim->token;
    commits.in_doubt = false;
  }
  return claim;
}

absl::Status TrackingStore::CheckClaim(const storage::Claim& claim) {
  return Timed([&] { return store_.CheckClaim(claim); });
}

absl::StatusOr<std::vector<std::optional<std::string>>> TrackingStore::Get(
    const storage::Claim& claim, std::span<const std::string> keys,
    size_t max_bytes) {
  return Timed([&] { return store_.Get(claim, keys, max_bytes); });
}

absl::StatusOr<storage::Page> TrackingStore::Scan(
    const storage::Claim& claim, const storage::KeyRange& range,
    size_t max_bytes) {
  return Timed([&] { return store_.Scan(claim, range, max_bytes); });
}

storage::CommitResult TrackingStore::Commit(const storage::Claim& claim,
                                            const storage::WriteBatch& batch,
                                            storage::Durability durability) {
  {
    const MutexLock lock(mutex_);
    Commits& commits = commits_[claim.system];
    while (commits.held) {
      commits_changed_.Wait(mutex_);
    }
    ++commits.running;
  }
  const Clock::time_point begun = Clock::now();
  storage::CommitResult result =
      Timed([&] { return store_.Commit(claim, batch, durability); });
  Clock::duration delay = Clock::now() - begun;
  {
    // The keys are noted only now, so whoever takes them reads the new values.
    const MutexLock lock(mutex_);
    Commits& commits = commits_[claim.system];
    if (commits.changed) {
      commits.changed->Add(batch);
    }
    commits.in_doubt |=
        claim.token == commits.token &&
        result.outcome == storage::CommitResult::Outcome::kUnknown;
    delay *= commits.slowdown - 1;
    if (--commits.running == 0 && commits.held) {
      commits_changed_.NotifyAll();
    }
  }
  std::this_thread::sleep_for(
      std::min<Clock::duration>(delay, kMaxDelayOfCommit));
  return result;
}

absl::StatusOr<std::string> TrackingStore::EndOfQuickDeletion(
    const storage::Claim& claim, const storage::KeyRange& range) {
  return Timed([&] { return store_.EndOfQuickDeletion(claim, range); });
}

}  // namespace deltaq::server
