#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "storage/rocksdb/committer.h"
#include "storage/rocksdb/database.h"
#include "storage/store.h"

namespace deltaq::storage {

// Frees the disk space of deleted ranges by compacting them. RocksDB itself
// does that only as new writes push the deletions down its levels, and a full
// disk takes no new writes.
class Reclaimer {
 public:
  // REQUIRES: both arguments outlive the reclaimer.
  Reclaimer(Database& database, Committer& committer);

  // Remembers a committed batch's range deletions for Run. Thread-safe.
  void AddDeletions(std::string_view prefix, const WriteBatch& batch);

  // Compacts each deleted range that frees enough space for the data that must
  // be rewritten around it. The scarcer space is, the less is enough. This may
  // take long. REQUIRES: no other call of Run is under way.
  void Run(Space::Level level);

 private:
  // Maps the beginning of each range to its end. The ranges are disjoint.
  using Ranges = std::map<std::string, std::string>;

  // Deleted ranges that lie so close that one compaction serves them all.
  struct Cluster {
    KeyRange span;
    uint64_t dead_bytes = 0;
  };

  static void Add(Ranges& ranges, KeyRange range);
  void FindEarlierDeletions(Family family);
  uint64_t Bytes(Family family, const KeyRange& range);
  std::vector<Cluster> Clusters(Family family);
  bool IsWorthCompacting(Family family, const Cluster& cluster,
                         Space::Level level);
  void Compact(Family family, const KeyRange& span);

  Database& database_;
  Committer& committer_;

  Mutex mutex_;
  std::vector<std::pair<Family, KeyRange>> new_deletions_
      ABSL_GUARDED_BY(mutex_);

  // Only Run uses these two. `level_` is the argument of its last call.
  std::array<Ranges, kFamilies.size()> deleted_;
  std::optional<Space::Level> level_;
};

}  // namespace deltaq::storage
