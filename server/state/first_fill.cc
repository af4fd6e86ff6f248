#include "server/state/first_fill.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "server/state/row_editor.h"

namespace deltaq::server {
namespace {

// With 16 bits for a key, under one new key in 100 looks known. Content that
// outgrows the filter only makes that more frequent.
constexpr uint64_t kKeysPerFilterWord = 4;
constexpr uint64_t kMaxFilterWords = (uint64_t{16} << 20) / sizeof(uint64_t);

// A store writes sorted keys much faster.
std::vector<size_t> OrderOfKeys(const std::vector<std::string>& row_keys) {
  std::vector<size_t> order(row_keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(row_keys)) {
    std::ranges::stable_sort(
        order, [&](size_t a, size_t b) { return row_keys[a] < row_keys[b]; });
  }
  return order;
}

}  // namespace

bool IsBlank(const stored::Queue& queue) {
  return queue.unfilled() && queue.rows() == 0 && queue.tombstones() == 0;
}

FirstFill::FirstFill(storage::ClaimedStore& store, DefinitionPtr definition,
                     Position base, uint64_t records)
    : store_(store),
      definition_(std::move(definition)),
      base_(base),
      bloom_filter_(
          std::min(records / kKeysPerFilterWord + 1, kMaxFilterWords)) {}

absl::StatusOr<bool> FirstFill::Add(const RecordBatch& records,
                                    storage::WriteBatch& out) {
  DQ_ASSIGN(const auto row_keys, RowKeys(*definition_, records, figures_.rows));
  const std::vector<size_t> order = OrderOfKeys(row_keys);
  DQ_ASSIGN(const bool keys_are_new, NoteKeys(row_keys, order));
  if (!keys_are_new) {
    return false;
  }
  const EncodedRecords encoded(records);
  out.changes.reserve(out.changes.size() + records.size());
  for (const size_t record : order) {
    // The LUW has no position yet. The base serves as well, because every copy
    // of this state will be taken at a later one.
    const StoredRow row{.as_of = base_,
                        .changed = base_,
                        .schema_version = definition_->version(),
                        .values = encoded[record]};
    figures_.Add(row_keys[record], row);
    out.Put(row_keys[record], row.Serialize());
  }
  return true;
}

absl::StatusOr<bool> FirstFill::NoteKeys(std::span<const std::string> row_keys,
                                         std::span<const size_t> order) {
  std::vector<std::string> perhaps_stored;
  std::string_view previous_key;
  for (const size_t record : order) {
    const std::string& key = row_keys[record];
    if (key == std::exchange(previous_key, key)) {
      return false;
    }
    if (AddToFilter(key) && key <= highest_key_) {
      perhaps_stored.push_back(key);
    }
  }
  if (previous_key > highest_key_) {
    highest_key_ = previous_key;
  }
  if (perhaps_stored.empty()) {
    return true;
  }
  // Any row at all is too much.
  const auto stored = store_.Get(perhaps_stored, /*max_bytes=*/0);
  if (storage::IsTooMuchAtOnce(stored.status())) {
    return false;
  }
  DQ_TRY(stored.status());
  return std::ranges::none_of(*stored,
                              [](const auto& row) { return row.has_value(); });
}

bool FirstFill::AddToFilter(std::string_view key) {
  // All of a key's bits lie in one word, so it costs one cache miss.
  constexpr int kBitsPerKey = 5;
  uint64_t hash = XXH3_64bits(key.data(), key.size());
  uint64_t bits = 0;
  for (int i = 0; i < kBitsPerKey; ++i, hash /= 64) {
    bits |= uint64_t{1} << (hash % 64);
  }
  uint64_t& word = bloom_filter_[hash % bloom_filter_.size()];
  const bool known = (word & bits) == bits;
  word |= bits;
  return known;
}

void DropFirstFill(SourceId source, storage::WriteBatch& out) {
  out.DeleteRange(keys::Under(keys::RowPrefix(source)));
}

absl::Status RecoverFirstFill(storage::ClaimedStore& store, SourceId source,
                              const stored::Queue& queue,
                              storage::WriteBatch& out) {
  if (!IsBlank(queue)) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const storage::Page left,
            store.Scan(keys::Under(keys::RowPrefix(source)), 1));
  if (!left.items.empty()) {
    DropFirstFill(source, out);
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
