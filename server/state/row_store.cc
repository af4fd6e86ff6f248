#include "server/state/row_store.h"

#include <algorithm>
#include <iterator>
#include <numeric>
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

// REQUIRES: some key is wanted.
bool HasAllRows(const RowCache::Access& cache, const WantedRows& wanted) {
  return cache.RowsOf(keys::SourceOfRow(wanted.row_keys[0])) ==
         wanted.queue->rows() + wanted.queue->tombstones();
}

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
                             size_t max_bytes, WorkingRows& rows) {
  size_t count = 0;
  for (const WantedRows& some : wanted) {
    count += some.row_keys.size();
  }
  rows.Reserve(count);
  max_bytes = count == 1 ? SIZE_MAX : max_bytes;
  const auto is_too_much = [&] { return rows.fetched_bytes() > max_bytes; };
  const auto take = [&](std::string_view key, std::string_view row) {
    if (!is_too_much()) {
      rows.SetFetched(key, row);
    }
  };
  std::vector<std::string> unread;
  for (const WantedRows& some : wanted) {
    DQ_TRY(ApplyFirst(some.row_keys, max_bytes));
    std::vector<size_t> new_keys;
    for (size_t i = 0; i < some.row_keys.size(); ++i) {
      if (rows.Add(some.row_keys[i])) {
        new_keys.push_back(i);
      }
    }
    const std::vector<size_t> missed = LookUp(some, std::move(new_keys), take);
    // This must follow the look-up, or a row could be evicted in between.
    const bool has_early = some.early != nullptr && IsUpToDate(*some.early);
    for (const size_t i : missed) {
      if (has_early && some.early->rows[i]) {
        take(some.row_keys[i], *some.early->rows[i]);
      } else {
        unread.push_back(some.row_keys[i]);
      }
    }
  }
  if (is_too_much()) {
    return storage::TooMuchAtOnce();
  }
  // A store reads sorted keys much faster.
  std::ranges::sort(unread);
  DQ_ASSIGN(const std::vector<std::string> stored,
            ReadStored(unread, max_bytes - rows.fetched_bytes()));
  for (size_t i = 0; i < unread.size(); ++i) {
    take(unread[i], stored[i]);
  }
  return is_too_much() ? storage::TooMuchAtOnce() : absl::OkStatus();
}

absl::StatusOr<EarlyRows> RowStore::ReadEarly(const WantedRows& wanted,
                                              size_t max_bytes) {
  EarlyRows early{.direct_writes = direct_writes_};
  {
    const MutexLock lock(mutex_);
    early.journal_head = head();
  }
  if (HasAllRows(RowCache::Access(cache_), wanted)) {
    return early;
  }
  std::vector<size_t> all(wanted.row_keys.size());
  std::iota(all.begin(), all.end(), 0);
  std::vector<size_t> missed =
      LookUp(wanted, std::move(all), [](std::string_view, std::string_view) {});
  if (missed.empty()) {
    return early;
  }
  std::ranges::sort(missed, {}, [&](size_t i) -> const std::string& {
    return wanted.row_keys[i];
  });
  std::vector<std::string> unread;
  unread.reserve(missed.size());
  for (const size_t i : missed) {
    unread.push_back(wanted.row_keys[i]);
  }
  DQ_ASSIGN(std::vector<std::string> stored, ReadStored(unread, max_bytes));
  early.rows.resize(wanted.row_keys.size());
  for (size_t i = 0; i < missed.size(); ++i) {
    early.rows[missed[i]] = std::move(stored[i]);
  }
  return early;
}

std::vector<size_t> RowStore::LookUp(
    const WantedRows& wanted, std::vector<size_t> indexes,
    absl::FunctionRef<void(std::string_view key, std::string_view row)> take) {
  const stored::Queue& queue = *wanted.queue;
  std::erase_if(indexes, [&](size_t i) {
    return queue.has_highest_key() && wanted.row_keys[i] > queue.highest_key();
  });
  if (indexes.empty()) {
    return {};
  }
  std::vector<RowCache::Key> row_keys;
  row_keys.reserve(indexes.size());
  for (const size_t i : indexes) {
    row_keys.emplace_back(wanted.row_keys[i]);
  }
  CacheNewEntries();
  const RowCache::Access cache(cache_);
  const bool has_all_rows = HasAllRows(cache, wanted);
  std::vector<size_t> missed;
  cache.ForEachPrefetched(row_keys, [&](size_t i) {
    if (const std::optional<std::string_view> row = cache.Find(row_keys[i])) {
      take(row_keys[i].bytes, *row);
    } else if (!has_all_rows) {
      missed.push_back(indexes[i]);
    }
  });
  return missed;
}

// A row that has changed since is still in the cache, unless its entry has been
// written back.
bool RowStore::IsUpToDate(const EarlyRows& early) {
  const MutexLock lock(mutex_);
  return !early.rows.empty() && written_back_ <= early.journal_head &&
         direct_writes_ == early.direct_writes;
}

absl::StatusOr<std::vector<std::string>> RowStore::ReadStored(
    std::span<const std::string> row_keys, size_t max_bytes) {
  std::vector<std::string> rows(row_keys.size());
  if (rows.empty()) {
    return rows;
  }
  DQ_ASSIGN(auto stored, store_.Get(row_keys, max_bytes));
  DQ_CHECK(stored.size() == rows.size(), "a store answers for every key");
  for (size_t i = 0; i < rows.size(); ++i) {
    if (stored[i]) {
      // An empty value must not pass for an absent row.
      DQ_TRY(StoredRow::Parse(*stored[i]).status());
      rows[i] = *std::move(stored[i]);
    }
  }
  return rows;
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

void RowStore::BeginApplying(std::span<const SourceId> sources,
                             const std::shared_ptr<RowApplier>& applier) {
  const MutexLock lock(mutex_);
  for (const SourceId source : sources) {
    appliers_[source] = applier;
  }
}

absl::StatusOr<bool> RowStore::ApplyStep(RowApplier& applier) {
  return applier.Step(
      [this](std::span<const KeyedRow> rows) { Refresh(rows); });
}

void RowStore::EndApplying(std::span<const SourceId> sources) {
  const MutexLock lock(mutex_);
  for (const SourceId source : sources) {
    appliers_.erase(source);
  }
}

absl::Status RowStore::ApplyFirst(std::span<const std::string> row_keys,
                                  size_t max_bytes) {
  std::shared_ptr<RowApplier> applier;
  if (!row_keys.empty()) {
    const MutexLock lock(mutex_);
    const auto found = appliers_.find(keys::SourceOfRow(row_keys[0]));
    applier = found == appliers_.end() ? nullptr : found->second;
  }
  if (!applier) {
    return absl::OkStatus();
  }
  return applier->ApplyKeys(
      row_keys, max_bytes,
      [this](std::span<const KeyedRow> rows) { Refresh(rows); });
}

void RowStore::Refresh(std::span<const KeyedRow> applied) {
  cache_.Refresh(applied);
  EndDirectWrites();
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

bool RowStore::IsJournalFull() {
  if (memory_.journal_bytes <= max_journal_bytes_) {
    return false;
  }
  // A source system does not wait for the entries of others.
  const MutexLock lock(mutex_);
  return !entries_.empty();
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

void RowStore::Tick() {
  // A row that changes often in this time is written to the store only once.
  constexpr int kMaxTicksInJournal = 60;
  const MutexLock lock(mutex_);
  is_idle_ = std::exchange(head_at_tick_, head()) == head();
  if (++ticks_ % kMaxTicksInJournal == 0) {
    due_ = head();
  }
  ScheduleIfDue();
}

absl::Status RowStore::last_write_back() {
  const MutexLock lock(mutex_);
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
