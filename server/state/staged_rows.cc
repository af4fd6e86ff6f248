#include "server/state/staged_rows.h"

#include <algorithm>

#include "base/check.h"
#include "server/format/parse.h"

namespace deltaq::server {

void StageRows(StagingId staging, Changes& changes, storage::WriteBatch& out) {
  const std::string prefix = keys::Staged(keys::kStagedRows, staging);
  // A store writes sorted keys much faster.
  std::vector<std::pair<std::string_view, std::string*>> sorted;
  sorted.reserve(changes.rows.size());
  for (auto& [key, row] : changes.rows) {
    sorted.emplace_back(key, &row);
  }
  std::ranges::sort(sorted);
  for (const auto& [key, row] : sorted) {
    out.Put(std::string(prefix).append(key), std::move(*row));
  }
}

absl::StatusOr<FetchedRows> FetchedRows::Read(
    storage::ClaimedStore& store, StagingId staging,
    std::span<const std::string> row_keys) {
  const std::string prefix = keys::Staged(keys::kStagedRows, staging);
  std::vector<std::string> staged_keys;
  for (const std::string& key : row_keys) {
    staged_keys.push_back(prefix + key);
  }
  DQ_ASSIGN(auto stored, store.Get(row_keys));
  DQ_ASSIGN(auto staged, store.Get(staged_keys));
  FetchedRows fetched;
  fetched.rows_.reserve(row_keys.size());
  for (size_t i = 0; i < row_keys.size(); ++i) {
    fetched.rows_[row_keys[i]] = {std::move(stored[i]), std::move(staged[i])};
  }
  return fetched;
}

const FetchedRows::Versions& FetchedRows::VersionsOf(
    const std::string& key) const {
  const auto found = rows_.find(key);
  DQ_CHECK(found != rows_.end(), "the row was fetched");
  return found->second;
}

RowLookup FetchedRows::stored() const {
  return [this](const std::string& key) {
    const auto& row = VersionsOf(key).stored;
    return row ? &*row : nullptr;
  };
}

RowLookup FetchedRows::staged() const {
  return [this](const std::string& key) {
    const Versions& versions = VersionsOf(key);
    const auto& row = versions.staged ? versions.staged : versions.stored;
    return row ? &*row : nullptr;
  };
}

RowApplier::RowApplier(storage::ClaimedStore& store, stored::Unapplied luw,
                       std::map<std::string, std::vector<RunningCopy>> copies,
                       size_t step_bytes)
    : store_(&store),
      luw_(std::move(luw)),
      copies_(std::move(copies)),
      step_bytes_(step_bytes),
      prefix_(keys::Staged(keys::kStagedRows, StagingId{luw_.staging()})),
      rest_(keys::Under(prefix_)) {}

absl::StatusOr<bool> RowApplier::Step() {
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
  const size_t source_size = keys::RowPrefix({}).size();
  for (size_t i = 0; i < row_keys.size(); ++i) {
    DQ_ASSIGN(StoredRow row, StoredRow::Parse(page.items[i].second));
    row.as_of = std::min(row.as_of, position);
    row.changed = std::min(row.changed, position);
    std::string bytes = row.Serialize();
    if (old_rows[i]) {
      SaveForCopies(copies_[row_keys[i].substr(0, source_size)], row_keys[i],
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
                 DQ_ASSIGN(more, applier.Step());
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
