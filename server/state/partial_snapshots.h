#pragma once

#include <span>
#include <vector>

#include "model/rules/selection.h"
#include "server/format/definition.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// The selections and bases of the partial snapshots that a DataSource has
// stored. Each one says that, at its base, its selection held no rows but its
// own. The state cannot show that: a snapshot does not rewrite a row that it
// finds unchanged, and leaves no trace of a key that it never saw.
//
// Whole snapshots need no such list, because older ones are refused after them.
// A truncation is listed as an empty snapshot without selections, whose base is
// its own position.
class PartialSnapshots {
 public:
  static absl::StatusOr<PartialSnapshots> Read(storage::ClaimedStore& store,
                                               const Definition& definition);

  bool empty() const { return selections_.empty(); }

  // Returns the latest base among the snapshots whose selections hold the row,
  // or `at_least` if that is later. The row is under the latest schema.
  Position LatestBaseCovering(std::span<const Value> row,
                              Position at_least) const;

  // Records a snapshot in the commit that stores it. Without selections it is a
  // whole one. That, or a list that grows too long, raises the queue's
  // `oldest_base`.
  void Record(const std::vector<Range>& selections, Position base,
              stored::Queue& queue, storage::WriteBatch& out) const;

  // Records that the LUW at `position` has deleted every key, known or not.
  void RecordTruncation(Position position, stored::Queue& queue,
                        storage::WriteBatch& out) const;

  // Drops the list, and so refuses every snapshot that is older than one of it.
  void Forget(stored::Queue& queue, storage::WriteBatch& out) const;

 private:
  using Snapshots = std::vector<stored::PartialSnapshots::Snapshot>;

  // Returns the list with one more snapshot.
  Snapshots With(const std::vector<Range>& selections, Position base) const;
  // Stores those of `all` that still matter and fit.
  void Store(Snapshots all, stored::Queue& queue,
             storage::WriteBatch& out) const;

  SourceId source_{};
  // The latest base comes first.
  stored::PartialSnapshots list_;
  // One for each snapshot of the list.
  std::vector<Selection> selections_;
};

}  // namespace deltaq::server
