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

absl::StatusOr<std::optional<RecordBatch>> StateReader::Next() {
  // A row takes several times its stored size in a batch.
  DQ_ASSIGN(const storage::Page page, store_->Scan(rest_, step_bytes_ / 2));
  if (page.items.empty()) {
    // A copy neither reads nor saves tombstones.
    figures_.tombstones = queue_.tombstones();
    DQ_TRY(figures_.CheckAgainst(queue_, definition_->name()));
    return std::nullopt;
  }
  rest_.begin = page.items.back().first + '\0';

  std::vector<StoredRow> rows;
  std::vector<std::string> saved_keys;
  for (const auto& [key, bytes] : page.items) {
    DQ_ASSIGN(rows.emplace_back(), StoredRow::Parse(bytes));
    if (rows.back().changed > copy_.position) {
      saved_keys.push_back(keys::Staged(keys::kStagedRows, copy_.id) + key);
    }
  }
  DQ_ASSIGN(const auto saved, store_->Get(saved_keys));

  RecordBatch images(definition_->schema());
  std::vector<Value> values;
  auto next_saved = saved.begin();
  for (size_t i = 0; i < rows.size(); ++i) {
    StoredRow row = rows[i];
    if (row.changed > copy_.position) {
      const std::optional<std::string>& old_row = *next_saved++;
      if (!old_row) {
        continue;
      }
      DQ_ASSIGN(row, StoredRow::Parse(*old_row));
    }
    if (row.live()) {
      figures_.Add(page.items[i].first, row);
      DQ_TRY(decoder_.Decode(row, values));
      if (selection_.Matches(values)) {
        images.Add(RecordMode::kNew, values);
      }
    }
  }
  return images;
}

}  // namespace deltaq::server
