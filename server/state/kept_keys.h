#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "deltaq/batch.h"
#include "server/format/definition.h"

namespace deltaq::server {

// The rows of one DataSource that a snapshot lacks, but must not delete. See
// KeptRows in producer.proto.
class KeptKeys {
 public:
  // Takes the key of each record, and refuses one that no row could have.
  // REQUIRES: the records have the definition's latest schema.
  absl::Status Add(const Definition& definition, const RecordBatch& records);
  void AddAll() { all_ = true; }

  bool empty() const { return !all_ && row_keys_.empty(); }
  bool Contains(const std::string& row_key) const {
    return all_ || row_keys_.contains(row_key);
  }

  // The memory that the keys take.
  size_t bytes() const { return bytes_; }
  // It is 0 while this is empty, and does not depend on the order of the keys.
  // Receipts store it, so it is part of the format.
  uint64_t hash() const { return all_ ? 1 : hash_; }

 private:
  bool all_ = false;
  absl::flat_hash_set<std::string> row_keys_;
  size_t bytes_ = 0;
  uint64_t hash_ = 0;
};

}  // namespace deltaq::server
