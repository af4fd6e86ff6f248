#include "server/state/tombstones.h"

#include <algorithm>

namespace deltaq::server {

bool WantsSweep(const stored::Queue& queue) {
  return !queue.unfilled() && queue.purged_through() != 0 &&
         queue.tombstones() * 4 > queue.rows();
}

absl::StatusOr<bool> SweepTombstones(storage::ClaimedStore& store,
                                     storage::KeyRange& rest, size_t step_bytes,
                                     stored::Queue& queue,
                                     storage::WriteBatch& out) {
  DQ_ASSIGN(const storage::Page page, store.Scan(rest, step_bytes));
  for (const auto& [key, bytes] : page.items) {
    DQ_ASSIGN(const StoredRow row, StoredRow::Parse(bytes));
    if (!row.live() && Number(row.touched) <= queue.purged_through()) {
      out.Delete(key);
      queue.set_tombstones(queue.tombstones() - 1);
      queue.set_oldest_base(std::max(queue.oldest_base(), Number(row.touched)));
    }
    rest.begin = key + '\0';
  }
  return page.more;
}

}  // namespace deltaq::server
