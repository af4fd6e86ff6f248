#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/mutex.h"
#include "server/cluster/changed_keys.h"
#include "storage/store.h"

namespace deltaq::server {

// Passes this server's calls on to one database, and keeps track of them: how
// long they take, and what they change in a source system that is being moved.
// Thread-safe.
class TrackingStore final : public storage::Store {
 public:
  using Clock = std::chrono::steady_clock;

  explicit TrackingStore(storage::Store& store) : store_(store) {}

  // Returns for how long the oldest running call has waited.
  Clock::duration longest_wait() const;

  // Begins to note the keys that commits change. Returns this server's latest
  // claim on the system. REQUIRES: the system is not being tracked.
  storage::Claim StartTracking(const std::string& system);
  // Also ends a hold and a slowdown.
  void StopTracking(const std::string& system);

  // Returns the keys of the commits that have ended since the last such call.
  // Fails if a commit's outcome was unknown, since it may take effect any time.
  // REQUIRES: the system is being tracked, as for the calls below.
  absl::StatusOr<ChangedKeys> TakeChanges(const std::string& system);

  // Makes new commits wait, and blocks until the running ones have ended. If
  // that takes seconds, it fails, and the hold still has to be ended.
  absl::Status HoldCommits(const std::string& system);
  void ReleaseCommits(const std::string& system);
  // Makes each commit take `factor` times as long. REQUIRES: factor >= 1.
  void SlowCommits(const std::string& system, int factor);

  absl::StatusOr<std::vector<std::string>> ListSystems() override;
  absl::StatusOr<storage::Claim> ClaimSystem(
      const std::string& system) override;
  absl::Status CheckClaim(const storage::Claim& claim) override;
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const storage::Claim& claim, std::span<const std::string> keys,
      size_t max_bytes) override;
  absl::StatusOr<storage::Page> Scan(const storage::Claim& claim,
                                     const storage::KeyRange& range,
                                     size_t max_bytes) override;
  storage::CommitResult Commit(const storage::Claim& claim,
                               const storage::WriteBatch& batch,
                               storage::Durability durability) override;
  absl::StatusOr<std::string> EndOfQuickDeletion(
      const storage::Claim& claim, const storage::KeyRange& range) override;
  storage::Space space() const override { return store_.space(); }

 private:
  struct Commits {
    // Of the latest claim, and whether a commit under it had an unknown
    // outcome.
    uint64_t token = 0;
    bool in_doubt = false;
    size_t running = 0;
    bool held = false;
    int slowdown = 1;
    // Present while the system is tracked.
    std::optional<ChangedKeys> changed;
  };

  // Runs `call`, and counts it for longest_wait meanwhile.
  template <typename Call>
  auto Timed(const Call& call);

  storage::Store& store_;

  mutable Mutex mutex_;
  Condition commits_changed_;
  std::multiset<Clock::time_point> call_starts_ ABSL_GUARDED_BY(mutex_);
  // No entry is ever removed.
  std::map<std::string, Commits> commits_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
