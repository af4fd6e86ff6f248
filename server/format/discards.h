#pragma once

// A store may need minutes to delete a range. So a commit only notes the range
// as discarded, and server/commit/deletion.h deletes it later, in steps. The
// note's key is keys::kDiscarded and the range's beginning. Its value is the
// range's end.

#include <algorithm>
#include <utility>

#include "server/format/keys.h"

namespace deltaq::server {

// Discarding a range of keys::Series::kSegments discards those segments too.
// REQUIRES: no key of the range is ever written again, and no reader takes what
// is left of it for data.
inline void Discard(storage::KeyRange range, storage::WriteBatch& out) {
  out.Put(keys::Named(keys::kDiscarded, range.begin), std::move(range.end));
}

inline bool HasDiscards(const storage::WriteBatch& batch) {
  return std::ranges::any_of(batch.changes, [](const auto& change) {
    return change.kind == storage::WriteBatch::Change::Kind::kPut &&
           change.key.starts_with(keys::kDiscarded);
  });
}

}  // namespace deltaq::server
