#include "server/state/row_list.h"

#include <algorithm>

#include "model/codec/packed_integers.h"
#include "server/format/keys.h"

namespace deltaq::server {

void RowList::Add(std::string_view key, std::string_view row) {
  PutVarint(key.size(), bytes_);
  PutVarint(row.size(), bytes_);
  bytes_.append(key).append(row);
}

bool RowList::AppendTo(std::vector<KeyedRow>& rows) const {
  for (PackedReader in(bytes_); !in.at_end();) {
    const uint64_t key_bytes = in.Varint();
    const uint64_t row_bytes = in.Varint();
    const std::string_view key = in.Bytes(key_bytes);
    const std::string_view row = in.Bytes(row_bytes);
    if (!in.Require(keys::IsRow(key) && key.size() <= storage::kMaxKeyBytes)) {
      return false;
    }
    rows.push_back({key, row});
  }
  return true;
}

void SortByKey(std::vector<KeyedRow>& rows) {
  if (!std::ranges::is_sorted(rows, {}, &KeyedRow::key)) {
    std::ranges::stable_sort(rows, {}, &KeyedRow::key);
  }
}

}  // namespace deltaq::server
