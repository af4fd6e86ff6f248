#include "server/state/staged_rows.h"

#include <algorithm>

#include "server/format/discards.h"
#include "server/format/parse.h"

namespace deltaq::server {

void StageRows(StagingId staging, const WorkingRows& rows,
               storage::WriteBatch& out) {
  const std::string prefix = keys::Staged(keys::kStagedRows, staging);
  // A store writes sorted keys much faster.
  std::vector<KeyedRow> sorted = rows.Changed();
  SortByKey(sorted);
  for (const auto& [key, row] : sorted) {
    out.Put(std::string(prefix).append(key), std::string(row));
  }
}

absl::Status FetchStagedRows(storage::ClaimedStore& store, StagingId staging,
                             std::span<const std::string> row_keys,
                             size_t max_bytes, WorkingRows& rows) {
  const std::string prefix = keys::Staged(keys::kStagedRows, staging);
  std::vector<std::string> staged_keys;
  for (const std::string& key : row_keys) {
    staged_keys.push_back(prefix + key);
  }
  DQ_ASSIGN(const auto staged, store.Get(staged_keys, max_bytes));
  for (size_t i = 0; i < row_keys.size(); ++i) {
    if (staged[i]) {
      rows.SetFetched(row_keys[i], *staged[i]);
    }
  }
  return absl::OkStatus();
}

storage::KeyRange RowsToApply(const stored::Unapplied& luw) {
  storage::KeyRange range =
      keys::Under(keys::Staged(keys::kStagedRows, StagingId{luw.staging()}));
  range.begin += luw.next_key();
  return range;
}

RowApplier::RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
                       CopiesBySource copies, size_t step_bytes)
    : store_(store),
      step_bytes_(step_bytes),
      prefix_(keys::Staged(keys::kStagedRows, StagingId{luw.staging()})),
      luw_(std::move(luw)),
      copies_(std::move(copies)) {}

absl::StatusOr<bool> RowApplier::Step(Applied applied) {
  const MutexLock lock(mutex_);
  DQ_ASSIGN(storage::Page page, store_.Scan(RowsToApply(luw_), step_bytes_));
  for (auto& [key, bytes] : page.items) {
    key.erase(0, prefix_.size());
  }
  WorkingRows written;
  storage::WriteBatch batch;
  DQ_ASSIGN(const size_t taken, Write(page.items, written, batch));
  const bool more = page.more || taken < page.items.size();
  stored::Unapplied rest = luw_;
  const std::string own_key =
      keys::Staged(keys::kUnapplied, StagingId{luw_.staging()});
  if (more) {
    rest.set_next_key(page.items[taken - 1].first + '\0');
    batch.Put(own_key, rest.SerializeAsString());
  } else {
    Discard(keys::Under(prefix_), batch);
    batch.Delete(own_key);
  }
  DQ_TRY(store_.Commit(batch, storage::Durability::kDeferred));
  luw_ = std::move(rest);
  done_ = !more;
  applied(written.Changed());
  return more;
}

absl::Status RowApplier::ApplyKeys(std::span<const std::string> row_keys,
                                   size_t max_bytes, Applied applied) {
  const MutexLock lock(mutex_);
  std::vector<std::string> staged_keys;
  for (const std::string& key : row_keys) {
    if (key >= luw_.next_key()) {
      staged_keys.push_back(prefix_ + key);
    }
  }
  if (done_ || staged_keys.empty()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(auto values, store_.Get(staged_keys, max_bytes));
  std::vector<storage::RangeCursor::Item> staged;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]) {
      staged.emplace_back(staged_keys[i].substr(prefix_.size()),
                          *std::move(values[i]));
    }
  }
  std::ranges::sort(staged);
  staged.erase(std::unique(staged.begin(), staged.end()), staged.end());
  for (std::span rest(staged); !rest.empty();) {
    WorkingRows written;
    storage::WriteBatch batch;
    DQ_ASSIGN(const size_t taken, Write(rest, written, batch));
    for (const auto& [key, bytes] : rest.first(taken)) {
      batch.Delete(prefix_ + key);
    }
    DQ_TRY(store_.Commit(batch, storage::Durability::kDeferred));
    applied(written.Changed());
    rest = rest.subspan(taken);
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> RowApplier::Write(
    std::span<const storage::RangeCursor::Item> staged, WorkingRows& written,
    storage::WriteBatch& out) {
  std::vector<std::optional<std::string>> old_rows(staged.size());
  if (!copies_.empty()) {
    std::vector<std::string> row_keys;
    row_keys.reserve(staged.size());
    for (const auto& [key, bytes] : staged) {
      row_keys.push_back(key);
    }
    DQ_ASSIGN(old_rows, store_.GetFirst(row_keys, 4 * step_bytes_));
  }
  const Position position{luw_.position()};
  written.Reserve(old_rows.size());
  for (size_t i = 0; i < old_rows.size(); ++i) {
    const std::string& key = staged[i].first;
    DQ_ASSIGN(StoredRow row, StoredRow::Parse(staged[i].second));
    row.as_of = std::min(row.as_of, position);
    row.changed = std::min(row.changed, position);
    written.Put(key, row);
    std::string bytes = row.Serialize();
    if (!copies_.empty()) {
      SaveForCopies(copies_[keys::SourceOfRow(key)], key,
                    old_rows[i].value_or(""), bytes, out);
    }
    out.Put(key, std::move(bytes));
  }
  return old_rows.size();
}

absl::StatusOr<std::vector<SourceId>> RowApplier::ListSources() {
  const MutexLock lock(mutex_);
  std::vector<SourceId> sources;
  for (storage::KeyRange rest = RowsToApply(luw_);;) {
    DQ_ASSIGN(const storage::Page page, store_.Scan(rest, 1));
    if (page.items.empty()) {
      return sources;
    }
    const std::string key = page.items[0].first.substr(prefix_.size());
    if (!keys::IsRow(key)) {
      return Damaged("a staged row has no key");
    }
    sources.push_back(keys::SourceOfRow(key));
    rest.begin = prefix_ + keys::Under(keys::RowPrefix(sources.back())).end;
  }
}

absl::StatusOr<std::vector<stored::Unapplied>> ReadUnapplied(
    storage::ClaimedStore& store) {
  std::vector<stored::Unapplied> luws;
  DQ_TRY(storage::RangeCursor(store, keys::Under(keys::kUnapplied), 1 << 16)
             .ForEach([&](const std::string&,
                          const std::string& value) -> absl::Status {
               DQ_ASSIGN(luws.emplace_back(), Parse<stored::Unapplied>(value));
               return absl::OkStatus();
             }));
  return luws;
}

absl::Status DiscardOtherStagedRows(storage::ClaimedStore& store,
                                    std::span<const stored::Unapplied> kept,
                                    storage::WriteBatch& out) {
  for (storage::KeyRange rest = keys::Under(keys::kStagedRows);;) {
    DQ_ASSIGN(const storage::Page page, store.Scan(rest, 1));
    if (page.items.empty()) {
      return absl::OkStatus();
    }
    const std::string prefix = page.items[0].first.substr(
        0, keys::kStagedRows.size() + sizeof(StagingId));
    if (std::ranges::count(kept, keys::LastNumber(prefix),
                           &stored::Unapplied::staging) == 0) {
      Discard(keys::Under(prefix), out);
    }
    rest.begin = keys::Under(prefix).end;
  }
}

}  // namespace deltaq::server
