#include "server/state/copy.h"

#include <vector>

namespace deltaq::server {

void SaveForCopies(std::span<const RunningCopy> copies, std::string_view key,
                   std::string_view old_row, std::string_view new_row,
                   storage::WriteBatch& out) {
  if (old_row.empty()) {
    return;
  }
  // Both have been parsed before.
  const StoredRow before = StoredRow::Parse(old_row).value_or(StoredRow{});
  const StoredRow after = StoredRow::Parse(new_row).value_or(StoredRow{});
  for (const RunningCopy& copy : copies) {
    if (before.live() && before.changed <= copy.position &&
        after.changed > copy.position) {
      out.Put(keys::Staged(keys::kStagedRows, copy.id).append(key),
              std::string(old_row));
    }
  }
}

StateReader::StateReader(storage::ClaimedStore& store, DefinitionPtr definition,
                         stored::Queue queue, RunningCopy copy,
                         Selection selection, size_t step_bytes)
    : store_(&store),
      definition_(std::move(definition)),
      queue_(std::move(queue)),
      copy_(copy),
      selection_(std::move(selection)),
      step_bytes_(step_bytes),
      rest_(keys::Under(keys::RowPrefix(definition_->id))),
      decoder_(definition_) {}

absl::StatusOr<StateReader::Rows> StateReader::Read() {
  // A row takes several times its stored size in a batch.
  DQ_ASSIGN(storage::Page page, store_->Scan(rest_, step_bytes_ / 2));
  if (page.items.empty()) {
    return Rows{.is_end = true};
  }
  rest_.begin = page.items.back().first + '\0';

  std::vector<std::string*> later_rows;
  std::vector<std::string> saved_keys;
  for (auto& [key, bytes] : page.items) {
    DQ_ASSIGN(const StoredRow row, StoredRow::Parse(bytes));
    if (row.changed > copy_.position) {
      later_rows.push_back(&bytes);
      saved_keys.push_back(keys::Staged(keys::kStagedRows, copy_.id) + key);
    }
  }
  DQ_ASSIGN(auto saved, store_->Get(saved_keys));
  for (size_t i = 0; i < later_rows.size(); ++i) {
    *later_rows[i] = std::move(saved[i]).value_or(StoredRow().Serialize());
  }
  return Rows{std::move(page)};
}

absl::Status StateReader::CheckAtEnd() {
  // A copy neither reads nor saves tombstones.
  figures_.tombstones = queue_.tombstones();
  return figures_.CheckAgainst(queue_, definition_->name());
}

absl::StatusOr<RecordBatch> StateReader::ToImages(const Rows& rows) {
  RecordBatch images(definition_->schema());
  images.Reserve(rows.page.items.size());
  std::vector<Value> values;
  for (const auto& [key, bytes] : rows.page.items) {
    DQ_ASSIGN(const StoredRow row, StoredRow::Parse(bytes));
    if (row.live()) {
      figures_.Add(key, row);
      DQ_TRY(decoder_.Decode(row, values));
      if (selection_.Matches(values)) {
        images.Add(RecordMode::kNew, values);
      }
    }
  }
  return images;
}

}  // namespace deltaq::server
