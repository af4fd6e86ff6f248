#include "storage/rocksdb/reclaimer.h"

#include <algorithm>
#include <utility>

#include "storage/rocksdb/tuning.h"

namespace deltaq::storage {
namespace {

// With ample space, less than this is not worth a flush and a compaction.
constexpr uint64_t kMinDeadBytes = uint64_t{1} << 20;
// More ranges than this are compacted whatever they are worth, to forget them.
constexpr size_t kMaxRanges = 20'000;

}  // namespace

Reclaimer::Reclaimer(Database& database, Committer& committer)
    : database_(database), committer_(committer) {}

void Reclaimer::AddDeletions(std::string_view prefix, const WriteBatch& batch) {
  for (const WriteBatch::Change& change : batch.changes) {
    if (change.kind == WriteBatch::Change::Kind::kDeleteRange) {
      const MutexLock lock(mutex_);
      new_deletions_.emplace_back(FamilyOf(change.key),
                                  KeyRange{std::string(prefix) + change.key,
                                           std::string(prefix) + change.value});
    }
  }
}

void Reclaimer::Run(Space::Level level) {
  std::vector<std::pair<Family, KeyRange>> added;
  {
    const MutexLock lock(mutex_);
    added.swap(new_deletions_);
  }
  if (added.empty() && level_ == level) {
    return;
  }
  if (!std::exchange(level_, level)) {
    FindEarlierDeletions(kLogFamily);
    FindEarlierDeletions(kRowsFamily);
  }
  for (auto& [family, range] : added) {
    Add(deleted_[family], std::move(range));
  }

  bool flushed = false;
  for (const Family family : kFamilies) {
    for (const Cluster& cluster : Clusters(family)) {
      if (IsWorthCompacting(family, cluster, level)) {
        if (!std::exchange(flushed, true)) {
          committer_.Flush();
        }
        Compact(family, cluster.span);
      }
    }
  }
}

void Reclaimer::Add(Ranges& ranges, KeyRange range) {
  if (range.begin >= range.end) {
    return;
  }
  auto other = ranges.upper_bound(range.begin);
  if (other != ranges.begin() && std::prev(other)->second >= range.begin) {
    range.begin = (--other)->first;
  }
  while (other != ranges.end() && other->first <= range.end) {
    range.end = std::max(range.end, other->second);
    other = ranges.erase(other);
  }
  ranges.emplace(std::move(range.begin), std::move(range.end));
}

// What was deleted before this start shows as files that begin with dead keys.
void Reclaimer::FindEarlierDeletions(Family family) {
  for (const KeyRange& bounds : database_.TableBounds(family)) {
    KeyRange dead = bounds;
    const rocksdb::Status status =
        database_.Iterate(family, bounds, [&](CheckedIterator& item) {
          item.SeekToFirst();
          if (item.Valid()) {
            dead.end = item.key();
          }
        });
    if (status.ok()) {
      Add(deleted_[family], std::move(dead));
    }
  }
}

uint64_t Reclaimer::Bytes(Family family, const KeyRange& range) {
  rocksdb::SizeApproximationOptions options;
  options.include_memtables = true;
  const rocksdb::Range slices(range.begin, range.end);
  uint64_t bytes = 0;
  database_.db()
      .GetApproximateSizes(options, database_.handle(family), &slices, 1,
                           &bytes)
      .PermitUncheckedError();
  return bytes;
}

std::vector<Reclaimer::Cluster> Reclaimer::Clusters(Family family) {
  std::vector<Cluster> clusters;
  for (const auto& [begin, end] : deleted_[family]) {
    if (clusters.empty() ||
        Bytes(family, {clusters.back().span.end, begin}) > kTableFileBytes) {
      clusters.push_back({{begin, end}});
    }
    clusters.back().span.end = end;
    clusters.back().dead_bytes += Bytes(family, {begin, end});
  }
  return clusters;
}

bool Reclaimer::IsWorthCompacting(Family family, const Cluster& cluster,
                                  Space::Level level) {
  if (level == Space::Level::kFull || deleted_[family].size() > kMaxRanges) {
    return true;
  }
  // The files at either end are rewritten whole.
  const uint64_t touched_bytes =
      std::min(Bytes(family, cluster.span) + 2 * kTableFileBytes,
               Bytes(family, {"", std::string(kAfterAllKeys)}));
  return level == Space::Level::kLow
             ? cluster.dead_bytes * 32 >= touched_bytes
             : cluster.dead_bytes >= std::max(touched_bytes / 4, kMinDeadBytes);
}

void Reclaimer::Compact(Family family, const KeyRange& span) {
  rocksdb::CompactRangeOptions options;
  options.allow_write_stall = true;
  const rocksdb::Slice begin = span.begin;
  const rocksdb::Slice end = span.end;
  // A failure reaches the database's health by itself.
  if (database_.health().status().ok() &&
      database_.db()
          .CompactRange(options, database_.handle(family), &begin, &end)
          .ok()) {
    Ranges& ranges = deleted_[family];
    ranges.erase(ranges.lower_bound(span.begin), ranges.lower_bound(span.end));
  }
}

}  // namespace deltaq::storage
