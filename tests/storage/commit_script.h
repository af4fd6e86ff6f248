#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "storage/rocksdb_store.h"
#include "tests/storage/store_contract.h"

namespace deltaq::storage {

// Seeded commits to all areas, and what a store holds after each. Runs of small
// ones take turns with large ones, and some values are nothing but zeros.
class CommitScript {
 public:
  CommitScript(uint32_t seed, size_t commits);

  size_t size() const { return batches_.size(); }
  const WriteBatch& batch(size_t index) const { return batches_[index]; }
  static Durability durability(size_t index) {
    return index % 5 == 1 || index % 5 == 2 ? Durability::kDeferred
                                            : Durability::kSynced;
  }
  const Items& after(size_t commits) const { return states_[commits]; }

  // Commits the batches from `begin` up to `end`, synced, on the system "erp".
  void Play(Store& store, size_t begin, size_t end) const;

  // How many commits the items are the result of. An error unless that is from
  // `least` to `most`.
  absl::StatusOr<size_t> CommitsIn(const absl::StatusOr<Items>& items,
                                   size_t least, size_t most) const;

 private:
  std::vector<WriteBatch> batches_;
  std::vector<Items> states_;
};

// Commits again while RocksDB is stalled, as it may be on a busy machine.
CommitResult CommitPatiently(Store& store, const Claim& claim,
                             const WriteBatch& batch,
                             Durability durability = Durability::kSynced);

// Opens the store, and reads all of the system "erp".
absl::StatusOr<Items> OpenAndRead(const RocksDbOptions& options);

// Waits up to a minute for the condition.
bool Eventually(const std::function<bool()>& condition);

// The number in an environment variable, or else `usual`.
size_t NumberFromEnvironment(const char* name, size_t usual);

}  // namespace deltaq::storage
