#include "server/state/copy.h"

#include <vector>

namespace deltaq::server {

namespace {

// Puts the saved rows in place of the later ones, or else empties those. It may
// shorten the page.
absl::Status RestoreSavedRows(storage::ClaimedStore& store,
                              const RunningCopy& copy, size_t max_bytes,
                              storage::Page& page) {
  std::vector<size_t> later_rows;
  std::vector<std::string> saved_keys;
  for (size_t i = 0; i < page.items.size(); ++i) {
    DQ_ASSIGN(const StoredRow row, StoredRow::Parse(page.items[i].second));
    if (copy.IsLater(row)) {
      later_rows.push_back(i);
      saved_keys.push_back(copy.prefix() + page.items[i].first);
    }
  }
  if (later_rows.empty()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(auto saved, store.GetFirst(saved_keys, max_bytes));
  for (size_t i = 0; i < saved.size(); ++i) {
    page.items[later_rows[i]].second = std::move(saved[i]).value_or("");
  }
  if (saved.size() < later_rows.size()) {
    page.items.resize(later_rows[saved.size()]);
    page.more = true;
  }
  return absl::OkStatus();
}

}  // namespace

void SaveForCopies(std::span<const RunningCopy> copies, std::string_view key,
                   std::string_view old_row, std::string_view new_row,
                   storage::WriteBatch& out) {
  // Each is empty, or has been parsed before.
  const auto parse = [](std::string_view row) {
    return row.empty() ? StoredRow()
                       : StoredRow::Parse(row).value_or(StoredRow());
  };
  const StoredRow before = parse(old_row);
  const StoredRow after = parse(new_row);
  for (const RunningCopy& copy : copies) {
    if ((before.live() || copy.saves_every_key) && !copy.IsLater(before) &&
        copy.IsLater(after)) {
      out.Put(copy.prefix().append(key), std::string(old_row));
    }
  }
}

absl::StatusOr<storage::Page> ScanAsOf(storage::ClaimedStore& store,
                                       const RunningCopy& copy,
                                       storage::KeyRange range,
                                       size_t max_bytes) {
  while (true) {
    DQ_ASSIGN(storage::Page page, store.Scan(range, max_bytes));
    if (page.items.empty()) {
      return page;
    }
    DQ_TRY(RestoreSavedRows(store, copy, 2 * max_bytes, page));
    range.begin = page.items.back().first + '\0';
    std::erase_if(page.items,
                  [](const auto& item) { return item.second.empty(); });
    if (!page.items.empty() || !page.more) {
      return page;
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
  DQ_ASSIGN(storage::Page page,
            ScanAsOf(*store_, copy_, rest_, step_bytes_ / 2));
  if (page.items.empty()) {
    return Rows{.is_end = true};
  }
  rest_.begin = page.items.back().first + '\0';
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
