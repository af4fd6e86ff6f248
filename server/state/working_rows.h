#pragma once

#include <cstddef>
#include <memory_resource>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/format/row.h"
#include "server/state/row_list.h"

namespace deltaq::server {

// The rows that one commit, or one step of a large LUW, reads and changes. Rows
// are serialized, and an empty one stands for a key that has none. Every view
// that this returns lasts as long as it does.
class WorkingRows {
 public:
  void Reserve(size_t rows);
  // Makes the key known, as yet without a row. Returns false if it was known.
  bool Add(std::string_view key);
  // Gives a key the row that was read for it, which does not count as a change.
  void SetFetched(std::string_view key, std::string_view row);

  size_t fetched_bytes() const { return fetched_bytes_; }

  // REQUIRES: the key is known.
  std::string_view Get(std::string_view key) const;
  void Put(std::string_view key, const StoredRow& row);
  void Erase(std::string_view key);

  // Counts the calls of Put and Erase. It is also a savepoint.
  size_t changes() const { return changes_.size(); }
  void RollBackTo(size_t savepoint);
  // Returns each changed key once, with its latest row.
  std::vector<KeyedRow> Changed() const;
  // Returns the row that each change since the savepoint has replaced.
  std::vector<KeyedRow> ReplacedSince(size_t savepoint) const;

 private:
  struct Slot {
    std::string_view key;
    std::string_view row;
    size_t changes = 0;
  };
  struct Change {
    size_t slot;
    std::string_view replaced_row;
  };

  // Adds the key if need be.
  size_t SlotOf(std::string_view key);
  void Replace(std::string_view key, std::string_view row);
  char* Allocate(size_t bytes);
  std::string_view Copy(std::string_view bytes);

  std::pmr::monotonic_buffer_resource arena_;
  std::vector<Slot> slots_;
  absl::flat_hash_map<std::string_view, size_t> slot_of_key_;
  std::vector<Change> changes_;
  size_t fetched_bytes_ = 0;
};

}  // namespace deltaq::server
