#include "server/state/partial_snapshots.h"

#include <algorithm>

#include "server/format/parse.h"

namespace deltaq::server {
namespace {

// Every snapshot reads and rewrites the list, so it is kept small.
constexpr int kMaxListedSnapshots = 1000;
constexpr size_t kMaxListBytes = size_t{1} << 20;

void RefuseBasesBefore(uint64_t position, stored::Queue& queue) {
  queue.set_oldest_base(std::max(queue.oldest_base(), position));
}

}  // namespace

absl::StatusOr<PartialSnapshots> PartialSnapshots::Read(
    storage::ClaimedStore& store, const Definition& definition) {
  PartialSnapshots read;
  read.source_ = definition.id;
  DQ_ASSIGN(const auto value,
            store.GetOne(keys::PartialSnapshots(definition.id)));
  DQ_ASSIGN(read.list_, Parse<stored::PartialSnapshots>(value.value_or("")));
  for (const auto& snapshot : read.list_.snapshots()) {
    DQ_ASSIGN(read.selections_.emplace_back(),
              Selection::Compile(*definition.schema(),
                                 FromStored(snapshot.selections())));
  }
  return read;
}

Position PartialSnapshots::LatestBaseCovering(std::span<const Value> row,
                                              Position at_least) const {
  for (int i = 0; i < list_.snapshots_size(); ++i) {
    const Position base{list_.snapshots(i).base()};
    if (base <= at_least) {
      break;
    }
    if (selections_[i].Matches(row)) {
      return base;
    }
  }
  return at_least;
}

void PartialSnapshots::Record(const std::vector<Range>& selections,
                              Position base, stored::Queue& queue,
                              storage::WriteBatch& out) const {
  if (selections.empty()) {
    RefuseBasesBefore(Number(base), queue);
    Store({list_.snapshots().begin(), list_.snapshots().end()}, queue, out);
  } else {
    Store(With(selections, base), queue, out);
  }
}

void PartialSnapshots::RecordTruncation(Position position, stored::Queue& queue,
                                        storage::WriteBatch& out) const {
  Store(With({}, position), queue, out);
}

PartialSnapshots::Snapshots PartialSnapshots::With(
    const std::vector<Range>& selections, Position base) const {
  using Snapshot = stored::PartialSnapshots::Snapshot;
  Snapshots all(list_.snapshots().begin(), list_.snapshots().end());
  auto same = std::ranges::find_if(all, [&](const Snapshot& snapshot) {
    return FromStored(snapshot.selections()) == selections;
  });
  if (same == all.end()) {
    same = all.emplace(all.end());
    *same->mutable_selections() = ToStored(selections);
  }
  same->set_base(std::max(same->base(), Number(base)));
  std::ranges::stable_sort(all, std::greater(), &Snapshot::base);
  return all;
}

void PartialSnapshots::Store(Snapshots all, stored::Queue& queue,
                             storage::WriteBatch& out) const {
  stored::PartialSnapshots kept;
  size_t bytes = 0;
  for (auto& snapshot : all) {
    bytes += snapshot.ByteSizeLong();
    if (kept.snapshots_size() == kMaxListedSnapshots || bytes > kMaxListBytes) {
      RefuseBasesBefore(snapshot.base(), queue);
    }
    // No snapshot that can still come is older than this one.
    if (snapshot.base() <= queue.oldest_base()) {
      break;
    }
    *kept.add_snapshots() = std::move(snapshot);
  }
  if (!kept.snapshots().empty()) {
    out.Put(keys::PartialSnapshots(source_), kept.SerializeAsString());
  } else if (!list_.snapshots().empty()) {
    out.Delete(keys::PartialSnapshots(source_));
  }
}

void PartialSnapshots::Forget(stored::Queue& queue,
                              storage::WriteBatch& out) const {
  if (!list_.snapshots().empty()) {
    Record({}, Position{list_.snapshots(0).base()}, queue, out);
  }
}

}  // namespace deltaq::server
