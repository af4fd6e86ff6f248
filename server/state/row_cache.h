#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "base/mutex.h"
#include "server/format/keys.h"
#include "server/state/row_list.h"

namespace deltaq::server {

class RowCache;

// The memory that all source systems of a server have for rows. Thread-safe.
class RowMemory {
 public:
  explicit RowMemory(size_t capacity) : capacity_(capacity) {}

  size_t capacity() const { return capacity_; }
  size_t used() const { return cached_bytes_; }

  // Evicts rows until the capacity holds, from the largest caches first.
  void Trim();

  // The size of the rows in all journals. Their owners keep it up to date.
  std::atomic<size_t> journal_bytes = 0;

 private:
  friend class RowCache;

  const size_t capacity_;
  std::atomic<size_t> cached_bytes_ = 0;
  // It is taken before the mutex of a cache.
  Mutex mutex_;
  std::vector<RowCache*> caches_ ABSL_GUARDED_BY(mutex_);
};

// The rows of one source system that were written last. Each is the latest of
// its key, and an empty one says that the key has none. A row is dirty from its
// change until it is taken for a write-back, and stays at least until that is
// done. Thread-safe.
class RowCache {
 public:
  // A row's key with its hash.
  struct Key {
    explicit Key(std::string_view row_key);

    std::string_view bytes;
    size_t hash;
  };

  // Holds the cache's mutex, for work on many rows.
  class ABSL_SCOPED_LOCKABLE Access {
   public:
    explicit Access(RowCache& cache) ABSL_EXCLUSIVE_LOCK_FUNCTION(cache.mutex_);
    ~Access() ABSL_UNLOCK_FUNCTION();

    // Calls `visit(index)` for each key in turn. Every key costs several misses
    // of the processor's caches, and this lets those of the next keys overlap.
    void ForEachPrefetched(std::span<const Key> keys,
                           absl::FunctionRef<void(size_t)> visit) const;
    // The result lasts as long as this access.
    std::optional<std::string_view> Find(const Key& key) const;
    // Counts the DataSource's rows that are not empty.
    uint64_t RowsOf(SourceId source) const;

   private:
    RowCache& cache_;
  };

  // `memory` must outlive this.
  explicit RowCache(RowMemory& memory);
  ~RowCache();

  // REQUIRES: the entries come in their order.
  void PutChanged(std::span<const KeyedRow> rows, uint64_t journal_entry);
  // Replaces those of the rows that are cached, which must not be dirty.
  void Refresh(std::span<const KeyedRow> rows);

  // Returns the rows that the entries up to this one have made dirty, as they
  // are now. They are clean afterwards.
  RowList TakeDirty(uint64_t journal_entry);
  // Says that the store has those rows, so that they may be evicted.
  void SetWrittenBack(uint64_t journal_entry) { written_back_ = journal_entry; }

 private:
  friend class RowMemory;

  // The key and the row follow it in the same allocation.
  struct Item
      : boost::intrusive::list_base_hook<
            boost::intrusive::link_mode<boost::intrusive::normal_link>> {
    std::string_view key() const {
      return {reinterpret_cast<const char*>(this + 1), key_bytes};
    }
    std::string_view row() const { return {key().end(), row_bytes}; }
    void SetRow(std::string_view row);

    // It made the item dirty, or is the last of the write-back that took it.
    uint64_t journal_entry;
    uint32_t row_bytes;
    uint16_t key_bytes;
    bool is_dirty;
  };
  // A key keeps its slot when its item is replaced. With the hash, a table can
  // grow without a look at its items.
  struct Slot {
    mutable Item* item;
    size_t hash;
  };
  // Matches a slot without a look at its item.
  struct OnlyHash {
    size_t hash;
  };
  struct ByKey {
    using is_transparent = void;
    static std::string_view BytesOf(const Key& key) { return key.bytes; }
    static std::string_view BytesOf(const Slot& slot) {
      return slot.item->key();
    }
    size_t operator()(const auto& key) const { return key.hash; }
    bool operator()(const Slot& a, const OnlyHash& b) const {
      return a.hash == b.hash;
    }
    bool operator()(const auto& a, const auto& b) const {
      return a.hash == b.hash && BytesOf(a) == BytesOf(b);
    }
  };
  using Shard = absl::flat_hash_set<Slot, ByKey, ByKey>;

  // A shard uses the hash's low bits.
  Shard& ShardOf(const Key& key) { return shards_[key.hash >> 56]; }
  boost::intrusive::list<Item>& ListOf(const Item& item) {
    return item.is_dirty ? dirty_ : clean_;
  }
  // The result is in no list.
  Item* NewItem(std::string_view key, std::string_view row);
  void DeleteItem(Item* item);
  // The item keeps its place in its list.
  void ReplaceRow(const Slot& slot, std::string_view row);
  // REQUIRES: the item is in no list.
  void Enlist(Item& item, bool is_dirty, uint64_t journal_entry);
  // Tells the memory what has changed. Call it before the mutex is released.
  void ReportBytes();
  // Evicts about that many bytes of the oldest clean rows. Returns false if no
  // row may be evicted.
  bool Evict(size_t bytes);

  RowMemory& memory_;
  std::atomic<uint64_t> written_back_ = 0;
  std::atomic<size_t> reported_bytes_ = 0;

  // It guards all that follows.
  Mutex mutex_;
  // One table would hold up pushes for seconds each time that it grew.
  std::array<Shard, 256> shards_;
  // Both are in the order of their items' entries.
  boost::intrusive::list<Item> dirty_;
  boost::intrusive::list<Item> clean_;
  absl::flat_hash_map<SourceId, uint64_t> rows_of_source_;
  size_t bytes_ = 0;
};

}  // namespace deltaq::server
