#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "server/state/journal.h"
#include "server/state/row_cache.h"
#include "server/state/staged_rows.h"
#include "server/state/working_rows.h"

namespace deltaq::server {

// Rows that the cache lacked, and that were read before their commit began.
struct EarlyRows {
  // For each key: its row, which may be empty, or nullopt if it was not read.
  std::vector<std::optional<std::string>> rows;
  // These two tell whether the store may have newer rows by now.
  uint64_t journal_head = 0;
  uint64_t direct_writes = 0;
};

// Some keys of one DataSource.
struct WantedRows {
  // As it was committed last. Its figures tell which keys need no read.
  const stored::Queue* queue;
  std::span<const std::string> row_keys;
  // Optional. It is for just those keys.
  const EarlyRows* early = nullptr;
};

// The states of one source system: a write-back cache of rows in front of the
// store, with the journal as its redo log.
//
// The store alone is behind by the journal's entries. So whoever scans a state
// in the store, or writes to it there, first calls AfterWriteBack.
//
// Thread-safe, provided that nobody fetches a DataSource's rows while another
// thread changes them. No call waits for a write-back.
class RowStore {
 public:
  using Callback = std::function<void(absl::Status)>;

  // `schedule` must arrange for a later call of WriteBackStep. The store and
  // the memory must outlive this.
  RowStore(storage::ClaimedStore& store, RowMemory& memory, size_t step_bytes,
           std::function<void()> schedule);
  ~RowStore();

  // Fills the cache from the stored journal. Call it once, before all else.
  absl::Status Replay(const DefinitionsById& definitions, uint64_t head);

  // Makes all those keys known to `rows`, with their rows. Fails as
  // ClaimedStore::Get does beyond `max_bytes`.
  absl::Status Fetch(std::span<const WantedRows> wanted, size_t max_bytes,
                     WorkingRows& rows);

  // Reads what Fetch would have to read from the store, so that commits need
  // not wait for that. Unlike Fetch, it may run while the rows are changed.
  absl::StatusOr<EarlyRows> ReadEarly(const WantedRows& wanted,
                                      size_t max_bytes);

  // Takes the journal's next entry, once it is committed.
  void Append(JournalEntry entry);
  // Puts the rows of the latest entries into the cache. Whatever needs them
  // there does so itself, but a thread that has time may do it earlier.
  void CacheNewEntries();
  // Call this when rows have gone straight into the store, before the next
  // Fetch of them.
  void EndDirectWrites() { ++direct_writes_; }

  // Until EndApplying, Fetch lets the applier go first for these DataSources.
  // REQUIRES: the journal has none of the rows that it has yet to apply.
  void BeginApplying(std::span<const SourceId> sources,
                     const std::shared_ptr<RowApplier>& applier);
  // As RowApplier::Step, and keeps the cache up to date.
  absl::StatusOr<bool> ApplyStep(RowApplier& applier);
  void EndApplying(std::span<const SourceId> sources);

  // These two call `then` once, perhaps at once, with the error of a write-back
  // that has failed. `then` must not block.
  //
  // Waits until the store has all that these DataSources have committed so far.
  void AfterWriteBack(std::span<const SourceId> sources, Callback then);
  // Waits for the next write-back, if the journal has any entry.
  void AfterNextWriteBack(Callback then);
  // Whether pushes of rows should wait for that.
  bool IsJournalFull();

  // Call this once a second. It starts to write back when pushes pause, or when
  // entries are a minute old.
  void Tick();
  void WriteBackStep();
  absl::Status last_write_back();

 private:
  // What is remembered of an entry once the cache has its rows.
  struct EntrySummary {
    size_t bytes;
    std::vector<SourceId> dropped_states;
  };

  uint64_t head() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return written_back_ + entries_.size();
  }
  // Looks up the keys with these indexes. Gives `take` each row that the cache
  // has, and returns the indexes for which only the store can answer.
  std::vector<size_t> LookUp(
      const WantedRows& wanted, std::vector<size_t> indexes,
      absl::FunctionRef<void(std::string_view key, std::string_view row)> take);
  bool IsUpToDate(const EarlyRows& early);
  // Returns a row for each key, which is empty if there is none.
  absl::StatusOr<std::vector<std::string>> ReadStored(
      std::span<const std::string> row_keys, size_t max_bytes);
  absl::Status ApplyFirst(std::span<const std::string> row_keys,
                          size_t max_bytes);
  void Refresh(std::span<const KeyedRow> applied);
  void AfterEntry(uint64_t number, Callback then);
  void ScheduleIfDue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  WriteBack NextWriteBack();
  void Forget(uint64_t through) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  storage::ClaimedStore& store_;
  RowMemory& memory_;
  const size_t step_bytes_;
  // For all journals of the server together.
  const size_t max_journal_bytes_;
  const std::function<void()> schedule_;
  RowCache cache_;
  std::atomic<uint64_t> direct_writes_ = 0;
  // Only the one scheduled step uses this.
  std::optional<WriteBack> write_back_;

  // It keeps entries in order on their way into the cache, and is taken before
  // any other mutex.
  Mutex caching_mutex_;

  Mutex mutex_;
  uint64_t written_back_ ABSL_GUARDED_BY(mutex_) = 0;
  // Of the entries after that one.
  std::deque<EntrySummary> entries_ ABSL_GUARDED_BY(mutex_);
  // The last of them, whose rows the cache does not have yet.
  std::vector<JournalEntry> uncached_ ABSL_GUARDED_BY(mutex_);
  size_t journal_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<SourceId, uint64_t> last_entry_of_ ABSL_GUARDED_BY(mutex_);
  std::map<SourceId, std::shared_ptr<RowApplier>> appliers_
      ABSL_GUARDED_BY(mutex_);

  // The entries up to this one are to be written back now.
  uint64_t due_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t ticks_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t head_at_tick_ ABSL_GUARDED_BY(mutex_) = 0;
  // No entry has come since the tick before last.
  bool is_idle_ ABSL_GUARDED_BY(mutex_) = false;
  // A step is scheduled or running. The replay counts as one.
  bool scheduled_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status last_outcome_ ABSL_GUARDED_BY(mutex_);
  // By the entry that each waits for.
  std::multimap<uint64_t, Callback> waiting_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace deltaq::server
