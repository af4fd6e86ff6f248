#include "server/state/row_store.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/check.h"

namespace deltaq::server {
namespace {

// A start reads the whole journal, and a large LUW or an init may wait for its
// write-back. That limits it, however much memory there is.
constexpr size_t kMaxStepsInJournal = 256;
constexpr size_t kWriteBacksInFullJournal = 16;
// An entry takes a start as long to read as this many bytes of rows.
constexpr size_t kBytesOfEmptyEntry = 256;

}  // namespace

RowStore::RowStore(storage::ClaimedStore& store, RowMemory& memory,
                   size_t step_bytes, std::function<void()> schedule)
    : store_(store),
      memory_(memory),
      step_bytes_(step_bytes),
      max_journal_bytes_(
          std::min(kMaxStepsInJournal * step_bytes, memory.capacity() / 3)),
      schedule_(std::move(schedule)),
      cache_(memory) {}

RowStore::~RowStore() { memory_.journal_bytes -= journal_bytes_; }

absl::Status RowStore::Replay(const DefinitionsById& definitions,
                              uint64_t head) {
  DQ_ASSIGN(const uint64_t written_back, ReadWrittenBack(store_));
  {
    const MutexLock lock(mutex_);
    written_back_ = written_back;
    scheduled_ = true;
  }
  DQ_TRY(ReadJournal(store_, definitions, written_back, head,
                     [this](JournalEntry entry) {
                       Append(std::move(entry));
                       CacheNewEntries();
                     }));
  const MutexLock lock(mutex_);
  scheduled_ = false;
  head_at_tick_ = head;
  return absl::OkStatus();
}

absl::Status RowStore::Fetch(std::span<const WantedRows> wanted,
                             WorkingRows& rows) {
  size_t count = 0;
  for (const WantedRows& some : wanted) {
    count += some.row_keys.size();
  }
  rows.Reserve(count);
  std::vector<std::string> uncached;
  for (const WantedRows& some : wanted) {
    FetchCached(some, rows, uncached);
  }
  if (uncached.empty()) {
    return absl::OkStatus();
  }
  // A store reads sorted keys much faster.
  std::ranges::sort(uncached);
  DQ_ASSIGN(const auto stored, store_.Get(uncached));
  DQ_CHECK(stored.size() == uncached.size(), "a store answers for every key");
  for (size_t i = 0; i < uncached.size(); ++i) {
    if (stored[i]) {
      // An empty value must not pass for an absent row.
      DQ_TRY(StoredRow::Parse(*stored[i]).status());
      rows.SetFetched(uncached[i], *stored[i]);
    }
  }
  return absl::OkStatus();
}

void RowStore::FetchCached(const WantedRows& wanted, WorkingRows& rows,
                           std::vector<std::string>& uncached) {
  const stored::Queue& queue = *wanted.queue;
  std::vector<RowCache::Key> possible;
  for (const std::string& key : wanted.row_keys) {
    if (rows.Add(key) &&
        (!queue.has_highest_key() || key <= queue.highest_key())) {
      possible.emplace_back(key);
    }
  }
  if (possible.empty()) {
    return;
  }
  CacheNewEntries();
  const RowCache::Access cache(cache_);
  const bool all_are_cached =
      cache.RowsOf(keys::SourceOfRow(possible[0].bytes)) ==
      queue.rows() + queue.tombstones();
  cache.ForEachPrefetched(possible, [&](size_t i) {
    if (const std::optional<std::string_view> row = cache.Find(possible[i])) {
      rows.SetFetched(possible[i].bytes, *row);
    } else if (!all_are_cached) {
      uncached.emplace_back(possible[i].bytes);
    }
  });
}

void RowStore::Append(JournalEntry entry) {
  const MutexLock lock(mutex_);
  const uint64_t number = head() + 1;
  size_t bytes = kBytesOfEmptyEntry;
  std::optional<SourceId> source;
  for (const auto& [key, row] : entry.rows) {
    bytes += key.size() + row.size();
    if (const SourceId own = keys::SourceOfRow(key); source != own) {
      source = own;
      last_entry_of_[own] = number;
    }
  }
  if (!entry.dropped_states.empty()) {
    due_ = number;
  }
  entries_.push_back({bytes, std::move(entry.dropped_states)});
  uncached_.push_back(std::move(entry));
  journal_bytes_ += bytes;
  memory_.journal_bytes += bytes;
  is_idle_ = false;
  ScheduleIfDue();
}

void RowStore::CacheNewEntries() {
  const MutexLock caching(caching_mutex_);
  std::vector<JournalEntry> entries;
  uint64_t number = 0;
  {
    const MutexLock lock(mutex_);
    entries.swap(uncached_);
    number = head() - entries.size();
  }
  for (const JournalEntry& entry : entries) {
    cache_.PutChanged(entry.rows, ++number);
    memory_.Trim();
  }
}

void RowStore::Refresh(std::span<const KeyedRow> written) {
  cache_.Refresh(written);
  memory_.Trim();
}

void RowStore::AfterWriteBack(std::span<const SourceId> sources,
                              Callback then) {
  uint64_t last = 0;
  {
    const MutexLock lock(mutex_);
    for (const SourceId source : sources) {
      if (const auto found = last_entry_of_.find(source);
          found != last_entry_of_.end()) {
        last = std::max(last, found->second);
      }
    }
  }
  AfterEntry(last, std::move(then));
}

void RowStore::AfterNextWriteBack(Callback then) {
  uint64_t next = 0;
  {
    const MutexLock lock(mutex_);
    next = std::min(written_back_ + 1, head());
  }
  AfterEntry(next, std::move(then));
}

bool RowStore::IsJournalFull() const {
  return memory_.journal_bytes > max_journal_bytes_;
}

void RowStore::AfterEntry(uint64_t number, Callback then) {
  {
    const MutexLock lock(mutex_);
    if (number > written_back_) {
      waiting_.emplace(number, std::move(then));
      due_ = std::max(due_, number);
      ScheduleIfDue();
      return;
    }
  }
  then(absl::OkStatus());
}

absl::Status RowStore::Tick() {
  // A row that changes often in this time is written to the store only once.
  constexpr int kMaxTicksInJournal = 60;
  const MutexLock lock(mutex_);
  is_idle_ = std::exchange(head_at_tick_, head()) == head();
  if (++ticks_ % kMaxTicksInJournal == 0) {
    due_ = head();
  }
  ScheduleIfDue();
  return last_outcome_;
}

void RowStore::ScheduleIfDue() {
  // Until the journal is nearly full, a burst of pushes has the machine to
  // itself.
  const bool is_due = due_ > written_back_ || (is_idle_ && !entries_.empty()) ||
                      journal_bytes_ > max_journal_bytes_ / 8 * 7;
  if (is_due && !std::exchange(scheduled_, true)) {
    schedule_();
  }
}

void RowStore::WriteBackStep() {
  if (!write_back_) {
    write_back_ = NextWriteBack();
  }
  // Pushes wait for the store while it takes a step's rows.
  const absl::Status outcome = write_back_->Step(store_, step_bytes_ / 4);
  std::vector<Callback> woken;
  {
    const MutexLock lock(mutex_);
    if (write_back_->done()) {
      Forget(std::exchange(write_back_, std::nullopt)->through());
    }
    while (!waiting_.empty() &&
           (!outcome.ok() || waiting_.begin()->first <= written_back_)) {
      woken.push_back(std::move(waiting_.extract(waiting_.begin()).mapped()));
    }
    last_outcome_ = outcome;
    scheduled_ = false;
    // After a failure, the next push or tick tries again.
    if (outcome.ok()) {
      ScheduleIfDue();
    }
  }
  memory_.Trim();
  for (const Callback& then : woken) {
    then(outcome);
  }
}

WriteBack RowStore::NextWriteBack() {
  uint64_t after = 0;
  uint64_t through = 0;
  JournalEntry changes;
  {
    const MutexLock lock(mutex_);
    DQ_CHECK(!entries_.empty(), "a write-back is due only for entries");
    after = through = written_back_;
    size_t bytes = 0;
    for (const EntrySummary& entry : entries_) {
      ++through;
      std::ranges::copy(entry.dropped_states,
                        std::back_inserter(changes.dropped_states));
      bytes += entry.bytes;
      if (bytes > max_journal_bytes_ / kWriteBacksInFullJournal) {
        break;
      }
    }
  }
  CacheNewEntries();
  const auto rows = std::make_shared<RowList>(cache_.TakeDirty(through));
  const bool is_whole = rows->AppendTo(changes.rows);
  DQ_CHECK(is_whole, "the cache holds only rows");
  changes.memory = rows;
  return {after, through, std::move(changes)};
}

void RowStore::Forget(uint64_t through) {
  for (; written_back_ < through; ++written_back_) {
    journal_bytes_ -= entries_.front().bytes;
    memory_.journal_bytes -= entries_.front().bytes;
    entries_.pop_front();
  }
  cache_.SetWrittenBack(through);
}

}  // namespace deltaq::server
