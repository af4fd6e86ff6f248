#include "server/state/journal.h"

#include <utility>

#include "fmt/format.h"
#include "server/format/discards.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

constexpr size_t kJournalPageBytes = size_t{1} << 20;

absl::Status MissingJournalEntry(uint64_t number) {
  return Damaged(fmt::format("the state's journal lacks entry {}", number));
}

}  // namespace

absl::StatusOr<uint64_t> ReadWrittenBack(storage::ClaimedStore& store) {
  DQ_ASSIGN(const auto value, store.GetOne(std::string(keys::kJournalStart)));
  DQ_ASSIGN(const auto start, Parse<stored::JournalStart>(value.value_or("")));
  return start.written_back();
}

absl::Status ReadJournal(storage::ClaimedStore& store,
                         const DefinitionsById& definitions,
                         uint64_t written_back, uint64_t head,
                         absl::FunctionRef<void(JournalEntry)> visit) {
  uint64_t last = written_back;
  storage::RangeCursor items(store, keys::JournalAfter(written_back),
                             kJournalPageBytes);
  DQ_TRY(items.ForEach(
      [&](const std::string& key, const std::string& value) -> absl::Status {
        if (keys::LastNumber(key) != ++last) {
          return MissingJournalEntry(last);
        }
        DQ_ASSIGN(JournalEntry entry, JournalEntry::Parse(value, definitions));
        visit(std::move(entry));
        return absl::OkStatus();
      }));
  if (last > head) {
    return Damaged(
        "the source system's counters lie behind the state's journal");
  }
  return last < head ? MissingJournalEntry(last + 1) : absl::OkStatus();
}

absl::Status SalvageJournal(storage::ClaimedStore& store,
                            const DefinitionsById& definitions,
                            size_t step_bytes) {
  storage::RangeCursor items(
      store, keys::JournalAfter(ReadWrittenBack(store).value_or(0)),
      kJournalPageBytes);
  DQ_TRY(items.ForEach(
      [&](const std::string& key, const std::string& value) -> absl::Status {
        auto entry = JournalEntry::Parse(value, definitions);
        const uint64_t number = keys::LastNumber(key);
        WriteBack write_back(number - 1, number,
                             std::move(entry).value_or(JournalEntry()));
        while (!write_back.done()) {
          DQ_TRY(write_back.Step(store, step_bytes));
        }
        return absl::OkStatus();
      }));
  storage::WriteBatch batch;
  batch.DeleteRange(keys::JournalAfter(0));
  batch.Delete(std::string(keys::kJournalStart));
  return store.Commit(batch, storage::Durability::kDeferred);
}

WriteBack::WriteBack(uint64_t after, uint64_t through, JournalEntry changes)
    : after_(after), through_(through), changes_(std::move(changes)) {
  // A store writes sorted keys much faster.
  SortByKey(changes_.rows);
}

absl::Status WriteBack::Step(storage::ClaimedStore& store, size_t step_bytes) {
  const std::vector<KeyedRow>& rows = changes_.rows;
  storage::WriteBatch batch;
  size_t end = next_row_;
  for (size_t bytes = 0; end < rows.size() && bytes <= step_bytes; ++end) {
    const auto& [key, row] = rows[end];
    bytes += key.size() + row.size();
    if (row.empty()) {
      batch.Delete(std::string(key));
    } else {
      batch.Put(std::string(key), std::string(row));
    }
  }
  if (end == rows.size()) {
    AddEnding(batch);
  }
  DQ_TRY(store.Commit(batch, storage::Durability::kDeferred));
  next_row_ = end;
  done_ = end == rows.size();
  return absl::OkStatus();
}

void WriteBack::AddEnding(storage::WriteBatch& out) const {
  // An id is never used again, so no row of it can follow its drop.
  for (const SourceId source : changes_.dropped_states) {
    Discard(keys::Under(keys::RowPrefix(source)), out);
  }
  // Range deletions slow a store's reads.
  if (through_ == after_ + 1) {
    out.Delete(keys::JournalEntry(through_));
  } else {
    out.DeleteRange(
        {keys::JournalEntry(after_ + 1), keys::JournalEntry(through_ + 1)});
  }
  stored::JournalStart start;
  start.set_written_back(through_);
  out.Put(std::string(keys::kJournalStart), start.SerializeAsString());
}

}  // namespace deltaq::server
