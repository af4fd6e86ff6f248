#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "storage/store.h"

namespace deltaq::server {

// The keys of a source system in which a copy may differ from it. It never
// forgets a key, but to bound its memory it may join keys into ranges, which
// then cover unchanged keys too. Not thread-safe.
class ChangedKeys {
 public:
  explicit ChangedKeys(size_t max_bytes = size_t{64} << 20)
      : max_bytes_(max_bytes) {}

  static ChangedKeys All();

  void Add(const storage::WriteBatch& batch);

  // Both are in order. They may overlap.
  std::vector<std::string> single_keys() const;
  std::vector<storage::KeyRange> ranges() const;

 private:
  void Insert(const std::string& begin, const std::string& end);
  void JoinNeighbors();

  size_t max_bytes_;
  size_t bytes_ = 0;
  // Maps the first key of each range to its end, which is empty for one key.
  std::map<std::string, std::string> ends_;
};

}  // namespace deltaq::server
