#include "server/log/delta_range.h"

#include <algorithm>
#include <vector>

namespace deltaq::server {
namespace {

// Walks one DataSource's LUWs.
class LuwCursor {
 public:
  LuwCursor(storage::ClaimedStore& store, SourceId source, Position after)
      : entries_(store, source, after, 1 << 17), after_(after) {}

  // Of the next LUW, or kNoEnd.
  absl::StatusOr<Position> Peek() {
    if (entry_ && next_ == entry_->luws_size()) {
      DQ_ASSIGN(entry_, entries_.Next());
      next_ = entry_ ? LuwAfter(*entry_, after_) : 0;
    }
    return entry_ ? Position{entry_->luws(next_).position()} : keys::kNoEnd;
  }

  uint64_t PopRecords() { return entry_->luws(next_++).records(); }

 private:
  EntryCursor entries_;
  Position after_;
  std::optional<stored::Entry> entry_ = stored::Entry();
  int next_ = 0;
};

}  // namespace

absl::StatusOr<Position> LimitDelta(storage::ClaimedStore& store,
                                    std::span<const SourceId> sources,
                                    Position after, Position through,
                                    DeltaLimits limits) {
  if (limits.luws == 0 && limits.records == 0) {
    return through;
  }
  std::vector<LuwCursor> cursors;
  for (const SourceId source : sources) {
    cursors.emplace_back(store, source, after);
  }
  uint64_t records = 0;
  for (uint64_t luws = 1;; ++luws) {
    Position next = through;
    for (LuwCursor& cursor : cursors) {
      DQ_ASSIGN(const Position position, cursor.Peek());
      next = std::min(next, position);
    }
    for (LuwCursor& cursor : cursors) {
      records += *cursor.Peek() == next ? cursor.PopRecords() : 0;
    }
    if (next == through || luws == limits.luws ||
        (limits.records != 0 && records >= limits.records)) {
      return next;
    }
  }
}

}  // namespace deltaq::server
