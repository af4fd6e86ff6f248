#include "server/state/row_cache.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/hash/hash.h"
#include "base/check.h"

namespace deltaq::server {
namespace {

// Items are allocated in steps of this size, so most changes fit in place.
constexpr size_t kItemStepBytes = 16;

size_t RoomFor(size_t key_bytes, size_t row_bytes) {
  return (key_bytes + row_bytes) / kItemStepBytes * kItemStepBytes +
         kItemStepBytes;
}

// An item's head, and its slot in a table that may be half empty.
constexpr size_t kBytesBesideRoom = 64;

std::vector<RowCache::Key> KeysOf(std::span<const KeyedRow> rows) {
  std::vector<RowCache::Key> row_keys;
  row_keys.reserve(rows.size());
  for (const KeyedRow& row : rows) {
    row_keys.emplace_back(row.key);
  }
  return row_keys;
}

}  // namespace

void RowMemory::Trim() {
  // A cache's pushes wait while it evicts.
  constexpr size_t kMaxBytesAtOnce = size_t{1} << 20;
  if (used() <= capacity_) {
    return;
  }
  const MutexLock lock(mutex_);
  std::vector<RowCache*> candidates = caches_;
  for (size_t now = used(); now > capacity_ && !candidates.empty();
       now = used()) {
    const auto largest = std::ranges::max_element(
        candidates, {},
        [](const RowCache* cache) { return cache->reported_bytes_.load(); });
    if (!(*largest)->Evict(std::min(now - capacity_, kMaxBytesAtOnce))) {
      candidates.erase(largest);
    }
  }
}

RowCache::Key::Key(std::string_view row_key)
    : bytes(row_key), hash(absl::Hash<std::string_view>()(row_key)) {}

RowCache::Access::Access(RowCache& cache) : cache_(cache) {
  cache.mutex_.lock();
}

RowCache::Access::~Access() {
  cache_.ReportBytes();
  cache_.mutex_.unlock();
}

void RowCache::Access::ForEachPrefetched(
    std::span<const Key> keys, absl::FunctionRef<void(size_t)> visit) const {
  constexpr size_t kKeysAtOnce = 32;
  constexpr size_t kCacheLineBytes = 64;
  for (size_t begin = 0; begin < keys.size(); begin += kKeysAtOnce) {
    const std::span<const Key> some =
        keys.subspan(begin, std::min(kKeysAtOnce, keys.size() - begin));
    for (const Key& key : some) {
      cache_.ShardOf(key).prefetch(key);
    }
    for (const Key& key : some) {
      const Shard& shard = cache_.ShardOf(key);
      if (const auto slot = shard.find(OnlyHash{key.hash});
          slot != shard.end()) {
        const auto* item = reinterpret_cast<const char*>(slot->item);
        __builtin_prefetch(item);
        __builtin_prefetch(item + kCacheLineBytes);
      }
    }
    for (size_t i = 0; i < some.size(); ++i) {
      visit(begin + i);
    }
  }
}

std::optional<std::string_view> RowCache::Access::Find(const Key& key) const {
  const Shard& shard = cache_.ShardOf(key);
  const auto found = shard.find(key);
  return found == shard.end() ? std::nullopt
                              : std::optional(found->item->row());
}

uint64_t RowCache::Access::RowsOf(SourceId source) const {
  const auto found = cache_.rows_of_source_.find(source);
  return found == cache_.rows_of_source_.end() ? 0 : found->second;
}

RowCache::RowCache(RowMemory& memory) : memory_(memory) {
  const MutexLock lock(memory_.mutex_);
  memory_.caches_.push_back(this);
}

RowCache::~RowCache() {
  {
    const MutexLock lock(memory_.mutex_);
    std::erase(memory_.caches_, this);
  }
  for (auto* list : {&dirty_, &clean_}) {
    list->clear_and_dispose([](Item* item) { ::operator delete(item); });
  }
  memory_.cached_bytes_ -= reported_bytes_;
}

void RowCache::PutChanged(std::span<const KeyedRow> rows,
                          uint64_t journal_entry) {
  const std::vector<Key> row_keys = KeysOf(rows);
  Access(*this).ForEachPrefetched(row_keys, [&](size_t i) {
    const Key& key = row_keys[i];
    bool is_new = false;
    const Slot& slot = *ShardOf(key).lazy_emplace(key, [&](auto construct) {
      is_new = true;
      construct(Slot{NewItem(key.bytes, rows[i].row), key.hash});
    });
    if (!is_new) {
      ReplaceRow(slot, rows[i].row);
      if (slot.item->is_dirty) {
        return;
      }
      clean_.erase(clean_.iterator_to(*slot.item));
    }
    Enlist(*slot.item, /*is_dirty=*/true, journal_entry);
  });
}

void RowCache::Refresh(std::span<const KeyedRow> rows) {
  const std::vector<Key> row_keys = KeysOf(rows);
  Access(*this).ForEachPrefetched(row_keys, [&](size_t i) {
    const Shard& shard = ShardOf(row_keys[i]);
    if (const auto slot = shard.find(row_keys[i]); slot != shard.end()) {
      DQ_CHECK(!slot->item->is_dirty, "a large LUW follows a write-back");
      ReplaceRow(*slot, rows[i].row);
    }
  });
}

RowList RowCache::TakeDirty(uint64_t journal_entry) {
  // Pushes wait while the mutex is held.
  constexpr size_t kRowsAtOnce = 4096;
  RowList rows;
  for (;;) {
    const Access access(*this);
    for (size_t taken = 0; taken < kRowsAtOnce; ++taken) {
      if (dirty_.empty() || dirty_.front().journal_entry > journal_entry) {
        return rows;
      }
      Item& item = dirty_.front();
      rows.Add(item.key(), item.row());
      dirty_.pop_front();
      Enlist(item, /*is_dirty=*/false, journal_entry);
    }
  }
}

void RowCache::Item::SetRow(std::string_view row) {
  std::ranges::copy(row, reinterpret_cast<char*>(this + 1) + key_bytes);
  row_bytes = static_cast<uint32_t>(row.size());
}

RowCache::Item* RowCache::NewItem(std::string_view key, std::string_view row) {
  const size_t room = RoomFor(key.size(), row.size());
  Item* const item = new (::operator new(sizeof(Item) + room)) Item();
  item->key_bytes = static_cast<uint16_t>(key.size());
  std::ranges::copy(key, reinterpret_cast<char*>(item + 1));
  item->SetRow(row);
  bytes_ += kBytesBesideRoom + room;
  if (!row.empty()) {
    ++rows_of_source_[keys::SourceOfRow(key)];
  }
  return item;
}

void RowCache::DeleteItem(Item* item) {
  ListOf(*item).erase(ListOf(*item).iterator_to(*item));
  bytes_ -= kBytesBesideRoom + RoomFor(item->key_bytes, item->row_bytes);
  if (item->row_bytes != 0) {
    --rows_of_source_[keys::SourceOfRow(item->key())];
  }
  ::operator delete(item);
}

void RowCache::ReplaceRow(const Slot& slot, std::string_view row) {
  Item& old = *slot.item;
  if (row.empty() == old.row().empty() &&
      RoomFor(old.key_bytes, row.size()) ==
          RoomFor(old.key_bytes, old.row_bytes)) {
    old.SetRow(row);
    return;
  }
  slot.item = NewItem(old.key(), row);
  slot.item->is_dirty = old.is_dirty;
  slot.item->journal_entry = old.journal_entry;
  ListOf(old).insert(ListOf(old).iterator_to(old), *slot.item);
  DeleteItem(&old);
}

void RowCache::Enlist(Item& item, bool is_dirty, uint64_t journal_entry) {
  item.is_dirty = is_dirty;
  item.journal_entry = journal_entry;
  ListOf(item).push_back(item);
}

void RowCache::ReportBytes() {
  memory_.cached_bytes_ += bytes_ - reported_bytes_.exchange(bytes_);
}

bool RowCache::Evict(size_t bytes) {
  const Access access(*this);
  const size_t before = bytes_;
  while (before - bytes_ < bytes && !clean_.empty() &&
         clean_.front().journal_entry <= written_back_) {
    const Key key(clean_.front().key());
    ShardOf(key).erase(key);
    DeleteItem(&clean_.front());
  }
  return bytes_ < before;
}

}  // namespace deltaq::server
