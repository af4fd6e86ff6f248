#include "server/state/staged_content.h"

#include <algorithm>

#include "server/format/parse.h"
#include "server/state/row_editor.h"

namespace deltaq::server {
namespace {

// A reader holds a block of every package whose keys overlap. So the blocks
// shrink as there are more of those, down to a single row, which is never held.
// All that is held then stays below thirty steps.
size_t BlockBytes(uint64_t overlapping_packages, size_t step_bytes) {
  return std::min(step_bytes / 32, 4 * step_bytes / (overlapping_packages + 1));
}

}  // namespace

absl::Status StagedContent::Add(const Definition& definition,
                                const RecordBatch& records, size_t step_bytes,
                                storage::WriteBatch& out,
                                std::span<const uint64_t> numbers) {
  DQ_ASSIGN(PreparedRecords prepared,
            PrepareRecords(definition, records, figures.rows));
  std::vector<KeyedRow> sorted;
  sorted.reserve(records.size());
  for (size_t i = 0; i < records.size(); ++i) {
    keys::AppendRecordNumber(
        numbers.empty() ? figures.rows + i + 1 : numbers[i],
        prepared.row_keys[i]);
    sorted.push_back({prepared.row_keys[i], prepared.values[i]});
  }
  SortByKey(sorted);
  if (!sorted.empty() && sorted.front().key < figures.highest_key) {
    ++overlapping_packages;
    open_block_bytes +=
        std::min(records.bytes(), BlockBytes(overlapping_packages, step_bytes));
  }

  const size_t block_bytes = BlockBytes(overlapping_packages, step_bytes);
  std::string bytes;
  for (auto next = sorted.begin(); next != sorted.end();) {
    std::string key = keys::Staged(keys::kStagedRows, id).append(next->key);
    RowList block;
    do {
      const StoredRow row{.schema_version = definition.version(),
                          .values = next->row};
      figures.Add(next->key, row);
      bytes.resize(row.MaxSerializedBytes());
      block.Add(next->key, {bytes.data(), row.SerializeTo(bytes.data())});
    } while (++next != sorted.end() &&
             block.bytes().size() + next->row.size() < block_bytes);
    out.Put(std::move(key), block.bytes());
  }
  return absl::OkStatus();
}

StagedContentReader::StagedContentReader(storage::ClaimedStore& store,
                                         DefinitionPtr definition,
                                         StagedContent content,
                                         size_t step_bytes)
    : definition_(std::move(definition)),
      content_(std::move(content)),
      prefix_(keys::Staged(keys::kStagedRows, content_.id)),
      blocks_(store, keys::Under(prefix_ + keys::RowPrefix(definition_->id)),
              step_bytes) {}

absl::StatusOr<const StagedContentReader::Row*> StagedContentReader::Peek() {
  if (next_) {
    return &*next_;
  }
  DQ_TRY(OpenBlocks());
  if (open_.empty()) {
    if (figures_ != content_.figures) {
      return Unreadable();
    }
    return nullptr;
  }
  const Block& block = *open_.front();
  const std::string_view key = block.next_key();
  DQ_ASSIGN(const StoredRow row, StoredRow::Parse(block.rows[block.next].row));
  figures_.Add(key, row);
  const std::string_view number = key.substr(key.size() - sizeof(uint64_t));
  next_ = {key.substr(0, key.size() - number.size()), keys::LastNumber(number),
           row};
  return &*next_;
}

void StagedContentReader::Pop() {
  next_.reset();
  std::ranges::pop_heap(open_, ComesLater);
  if (Block& block = *open_.back(); ++block.next == block.rows.size()) {
    open_.pop_back();
  } else {
    std::ranges::push_heap(open_, ComesLater);
  }
}

absl::Status StagedContentReader::OpenBlocks() {
  for (;; blocks_.Pop()) {
    DQ_ASSIGN(storage::RangeCursor::Item * item, blocks_.Peek());
    if (item == nullptr ||
        (!open_.empty() &&
         std::string_view(item->first).substr(prefix_.size()) >
             open_.front()->next_key())) {
      return absl::OkStatus();
    }
    auto block = std::make_unique<Block>();
    block->list = RowList(std::move(item->second));
    const auto lacks_number = [](const KeyedRow& row) {
      return row.key.size() < sizeof(uint64_t);
    };
    if (!block->list.AppendTo(block->rows) || block->rows.empty() ||
        std::ranges::any_of(block->rows, lacks_number)) {
      return Unreadable();
    }
    open_.push_back(std::move(block));
    std::ranges::push_heap(open_, ComesLater);
  }
}

absl::Status StagedContentReader::Unreadable() const {
  return Damaged("the uploaded rows of " + definition_->name() +
                 " did not read back as they were written");
}

}  // namespace deltaq::server
