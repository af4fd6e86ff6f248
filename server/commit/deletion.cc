#include "server/commit/deletion.h"

#include "server/format/discards.h"
#include "server/format/parse.h"
#include "server/format/stored.pb.h"

namespace deltaq::server {
namespace {

// This is some dozens of notes, or of segments.
constexpr size_t kBytesOfNotesInStep = 1024;

// Both return the end of what they have deleted.
absl::StatusOr<std::string> DiscardFirstSegments(storage::ClaimedStore& store,
                                                 const storage::KeyRange& range,
                                                 storage::WriteBatch& out) {
  DQ_ASSIGN(const storage::Page page, store.Scan(range, kBytesOfNotesInStep));
  for (const auto& [key, value] : page.items) {
    // A damaged one must not keep all else from being deleted.
    if (const auto segment = Parse<stored::Segment>(value); segment.ok()) {
      Discard(keys::Chunks(StagingId{segment->id()}), out);
    }
    out.Delete(key);
  }
  return page.more ? page.items.back().first + '\0' : range.end;
}

absl::StatusOr<std::string> DeleteFirstKeys(storage::ClaimedStore& store,
                                            const storage::KeyRange& range,
                                            storage::WriteBatch& out) {
  // Range deletions slow a store's reads, and many of these ranges are empty.
  if (keys::IsOfSeries(range.begin, keys::Series::kReversals)) {
    DQ_ASSIGN(const storage::Page page, store.Scan(range, 1));
    if (page.items.empty()) {
      return range.end;
    }
  }
  DQ_ASSIGN(std::string end, store.EndOfQuickDeletion(range));
  out.DeleteRange({range.begin, end});
  return end;
}

}  // namespace

absl::StatusOr<bool> DeleteSomeDiscarded(storage::ClaimedStore& store) {
  DQ_ASSIGN(const storage::Page notes,
            store.Scan(keys::Under(keys::kDiscarded), kBytesOfNotesInStep));
  if (notes.items.empty()) {
    return false;
  }
  storage::WriteBatch batch;
  for (const auto& [key, value] : notes.items) {
    const storage::KeyRange range{key.substr(keys::kDiscarded.size()), value};
    DQ_ASSIGN(const std::string end,
              keys::IsOfSeries(range.begin, keys::Series::kSegments)
                  ? DiscardFirstSegments(store, range, batch)
                  : DeleteFirstKeys(store, range, batch));
    batch.Delete(key);
    if (end < range.end) {
      Discard({end, range.end}, batch);
      break;
    }
  }
  DQ_TRY(store.Commit(batch, storage::Durability::kDeferred));
  return true;
}

}  // namespace deltaq::server
