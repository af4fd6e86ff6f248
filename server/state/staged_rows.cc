#include "server/state/staged_rows.h"

#include <algorithm>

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
                             WorkingRows& rows) {
  const std::string prefix = keys::Staged(keys::kStagedRows, staging);
  std::vector<std::string> staged_keys;
  for (const std::string& key : row_keys) {
    staged_keys.push_back(prefix + key);
  }
  DQ_ASSIGN(const auto staged, store.Get(staged_keys));
  for (size_t i = 0; i < row_keys.size(); ++i) {
    if (staged[i]) {
      rows.SetFetched(row_keys[i], *staged[i]);
    }
  }
  return absl::OkStatus();
}

RowApplier::RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
                       std::map<SourceId, std::vector<RunningCopy>> copies,
                       size_t step_bytes)
    : store_(&store),
      luw_(std::move(luw)),
      copies_(std::move(copies)),
      step_bytes_(step_bytes),
      prefix_(keys::Staged(keys::kStagedRows, StagingId{luw_.staging()})),
      rest_(keys::Under(prefix_)) {}

absl::StatusOr<bool> RowApplier::Step(WorkingRows& applied) {
  DQ_ASSIGN(const storage::Page page, store_->Scan(rest_, step_bytes_));
  std::vector<std::string> row_keys;
  row_keys.reserve(page.items.size());
  for (const auto& [key, bytes] : page.items) {
    row_keys.push_back(key.substr(prefix_.size()));
  }
  std::vector<std::optional<std::string>> old_rows(row_keys.size());
  if (!copies_.empty()) {
    DQ_ASSIGN(old_rows, store_->Get(row_keys));
  }

  storage::WriteBatch batch;
  const Position position{luw_.position()};
  applied.Reserve(row_keys.size());
  for (size_t i = 0; i < row_keys.size(); ++i) {
    DQ_ASSIGN(StoredRow row, StoredRow::Parse(page.items[i].second));
    row.as_of = std::min(row.as_of, position);
    row.changed = std::min(row.changed, position);
    applied.Put(row_keys[i], row);
    std::string bytes = row.Serialize();
    if (old_rows[i]) {
      SaveForCopies(copies_[keys::SourceOfRow(row_keys[i])], row_keys[i],
                    *old_rows[i], bytes, batch);
    }
    batch.Put(std::move(row_keys[i]), std::move(bytes));
  }
  if (!page.more) {
    batch.DeleteRange(keys::Under(prefix_));
    batch.Delete(keys::Staged(keys::kUnapplied, StagingId{luw_.staging()}));
  }
  DQ_TRY(store_->Commit(batch, storage::Durability::kDeferred));
  if (page.more) {
    rest_.begin = page.items.back().first + '\0';
  }
  return page.more;
}

absl::Status RecoverStagedRows(storage::ClaimedStore& store, size_t step_bytes,
                               storage::WriteBatch& out) {
  DQ_TRY(storage::RangeCursor(store, keys::Under(keys::kUnapplied), step_bytes)
             .ForEach([&](const std::string&,
                          const std::string& value) -> absl::Status {
               DQ_ASSIGN(auto luw, Parse<stored::Unapplied>(value));
               RowApplier applier(store, std::move(luw), {}, step_bytes);
               for (bool more = true; more;) {
                 WorkingRows applied;
                 DQ_ASSIGN(more, applier.Step(applied));
               }
               return absl::OkStatus();
             }));
  const storage::KeyRange staged = keys::Under(keys::kStagedRows);
  DQ_ASSIGN(const storage::Page left, store.Scan(staged, 1));
  if (!left.items.empty()) {
    out.DeleteRange(staged);
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
