#include "server/cluster/changed_keys.h"

#include <algorithm>
#include <utility>

namespace deltaq::server {
namespace {

// What the map needs for an entry, beside the bytes of its keys.
constexpr size_t kEntryBytes = 112;
constexpr size_t kNeighborsInRange = 256;

}  // namespace

ChangedKeys ChangedKeys::All() {
  using enum storage::Area;
  ChangedKeys all;
  for (const storage::Area area : {kCatalog, kLog, kRows}) {
    const std::string first(1, static_cast<char>(area));
    all.Insert(first, first + std::string(storage::kMaxKeyBytes, '\xff'));
  }
  return all;
}

void ChangedKeys::Add(const storage::WriteBatch& batch) {
  for (const storage::WriteBatch::Change& change : batch.changes) {
    if (change.kind != storage::WriteBatch::Change::Kind::kDeleteRange) {
      Insert(change.key, "");
    } else if (change.key < change.value) {
      Insert(change.key, change.value);
    }
  }
  if (bytes_ > max_bytes_) {
    JoinNeighbors();
  }
}

std::vector<std::string> ChangedKeys::single_keys() const {
  std::vector<std::string> keys;
  for (const auto& [begin, end] : ends_) {
    if (end.empty()) {
      keys.push_back(begin);
    }
  }
  return keys;
}

std::vector<storage::KeyRange> ChangedKeys::ranges() const {
  std::vector<storage::KeyRange> ranges;
  for (const auto& [begin, end] : ends_) {
    if (!end.empty()) {
      ranges.push_back({begin, end});
    }
  }
  return ranges;
}

void ChangedKeys::Insert(const std::string& begin, const std::string& end) {
  const auto [entry, is_new] = ends_.try_emplace(begin, end);
  if (is_new) {
    bytes_ += kEntryBytes + begin.size() + end.size();
  } else if (entry->second < end) {
    entry->second = end;
  }
}

void ChangedKeys::JoinNeighbors() {
  const std::map<std::string, std::string> old = std::exchange(ends_, {});
  bytes_ = 0;
  for (auto next = old.begin(); next != old.end();) {
    const std::string& begin = next->first;
    std::string end;
    // A range stays within one area.
    for (size_t joined = 0; next != old.end() && next->first[0] == begin[0] &&
                            (joined < kNeighborsInRange || next->first < end);
         ++joined, ++next) {
      end = std::max({end, next->first + '\0', next->second});
    }
    Insert(begin, end);
  }
}

}  // namespace deltaq::server
