#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "storage/rocksdb/committer.h"
#include "storage/rocksdb/database.h"
#include "storage/store.h"

namespace deltaq::storage {

// Gives the disk back what range deletions have freed. Left alone, RocksDB does
// that only as new writes push the deletions down its levels, and a full disk
// takes no new writes.
class Reclaimer {
 public:
  // Both outlive this.
  Reclaimer(Database& database, Committer& committer);

  // Takes note of a committed batch's range deletions. Thread-safe.
  void Note(std::string_view prefix, const WriteBatch& batch);

  // Compacts the deleted ranges that are worth what has to be rewritten around
  // them, which the scarcer space is, the more are. May take long. One call at
  // a time.
  void Run(Space::Level level);

 private:
  // The ends of disjoint ranges, by their beginnings.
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
  bool IsWorthIt(Family family, const Cluster& cluster, Space::Level level);
  void Compact(Family family, const KeyRange& span);

  Database& database_;
  Committer& committer_;

  std::mutex mutex_;
  std::vector<std::pair<Family, KeyRange>> noted_;

  std::array<Ranges, kFamilies.size()> deleted_;
  // What the last Run was given.
  std::optional<Space::Level> level_;
};

}  // namespace deltaq::storage
