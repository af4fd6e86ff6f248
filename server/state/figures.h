#pragma once

// Each commit keeps a DataSource's figures in step with its state. A whole read
// of the state computes them again, so a row that is missing or altered is
// noticed even if the store reports no error.

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "server/format/row.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// The figures of some rows, or the difference that a change makes to them. All
// sums wrap around, which lets a difference be negative.
struct StateFigures {
  bool operator==(const StateFigures&) const = default;

  void Add(std::string_view key, const StoredRow& row);
  void Remove(std::string_view key, const StoredRow& row);
  void operator+=(const StateFigures& other);
  void AddTo(stored::Queue& queue) const;

  // Returns kDamaged unless these, the figures of a DataSource's whole state,
  // are those that its queue keeps.
  absl::Status CheckAgainst(const stored::Queue& queue,
                            const std::string& source) const;

  uint64_t rows = 0;
  uint64_t tombstones = 0;
  // The sum of a hash of each live row's key, schema version and values.
  uint64_t checksum = 0;
  // Removing a row does not lower it.
  std::string highest_key;
};

// Visits each row and tombstone of a DataSource, in the order of their keys.
absl::Status ForEachRow(
    storage::ClaimedStore& store, SourceId source, size_t step_bytes,
    absl::FunctionRef<void(const std::string& key, const StoredRow&)> visit);

}  // namespace deltaq::server
