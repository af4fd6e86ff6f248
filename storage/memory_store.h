#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "storage/store.h"

namespace deltaq::storage {

// A Store for tests and simulations, which can show every fault that the
// contract allows. It is deterministic.
class MemoryStore final : public Store {
 public:
  enum class Fault : uint8_t {
    kNone,
    // Rejected with kOverloaded.
    kRejected,
    // The outcome is unknown, and the batch is written.
    kUnknownWritten,
    // The outcome is unknown, and the batch is not written.
    kUnknownLost,
  };

  // The hook picks each commit's fault. Hooks run with no lock held, and may
  // call the store. An empty function removes the hook.
  void set_commit_hook(std::function<Fault(const WriteBatch&)> hook);
  // The hook runs before each Get and Scan, which fail with its error.
  void set_read_hook(std::function<absl::Status()> hook);
  void set_space(Space space);

  // Drops the deferred commits that neither a synced one nor a new claim has
  // followed, and voids every claim.
  void Crash();

  absl::StatusOr<std::vector<std::string>> ListSystems() override;
  absl::StatusOr<Claim> ClaimSystem(const std::string& system) override;
  absl::Status CheckClaim(const Claim& claim) override;
  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const Claim& claim, std::span<const std::string> keys,
      size_t max_bytes) override;
  absl::StatusOr<Page> Scan(const Claim& claim, const KeyRange& range,
                            size_t max_bytes) override;
  CommitResult Commit(const Claim& claim, const WriteBatch& batch,
                      Durability durability) override;
  // It takes three keys at a time, so that small tests meet several steps.
  absl::StatusOr<std::string> EndOfQuickDeletion(
      const Claim& claim, const KeyRange& range) override;
  Space space() const override;

 private:
  struct System {
    void Apply(const WriteBatch::Change& change);

    uint64_t token = 0;
    std::map<std::string, std::string> items;
    // For each key changed since the last sync, what a crash would restore.
    std::map<std::string, std::optional<std::string>> synced;
  };

  absl::Status RunReadHook();
  Fault RunCommitHook(const WriteBatch& batch);
  absl::StatusOr<System*> Find(const Claim& claim)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::map<std::string, System> systems_ ABSL_GUARDED_BY(mutex_);
  std::function<Fault(const WriteBatch&)> commit_hook_ ABSL_GUARDED_BY(mutex_);
  std::function<absl::Status()> read_hook_ ABSL_GUARDED_BY(mutex_);
  Space space_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::storage
