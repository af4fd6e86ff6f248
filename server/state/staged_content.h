#pragma once

// The rows of a snapshot or setup are sorted while they upload, in memory that
// does not grow with their number.
//
// Each package is sorted by itself, and cut into blocks. The store keeps the
// blocks in the order of their first keys. So a reader needs a block only once
// it has come to that key, and holds at most one block of each package.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/state/figures.h"
#include "server/state/row_list.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// One DataSource's rows of a snapshot or setup, as they are staged.
struct StagedContent {
  // Stages the next package. If there are `numbers`, its records get those in
  // place of their count. They must rise.
  absl::Status Add(const Definition& definition, const RecordBatch& records,
                   size_t step_bytes, storage::WriteBatch& out,
                   std::span<const uint64_t> numbers = {});

  StagingId id{};
  // A reader checks that it gets back just what was staged.
  StateFigures figures;
  // The packages that have a key below one of an earlier package.
  uint64_t overlapping_packages = 0;
  // A reader may hold a block of each of those, and they have this size.
  size_t open_block_bytes = 0;
};

// Reads staged rows by key. Those of one key come in their records' order.
class StagedContentReader {
 public:
  struct Row {
    std::string_view key;
    // Counts from 1.
    uint64_t record;
    StoredRow stored;
  };

  StagedContentReader(storage::ClaimedStore& store, DefinitionPtr definition,
                      StagedContent content, size_t step_bytes);

  // Returns the next row, or null at the end. The end is kDamaged if the rows
  // are not those that were staged. A row lasts until the next Pop.
  absl::StatusOr<const Row*> Peek();
  // REQUIRES: the last Peek returned a row.
  void Pop();

 private:
  struct Block {
    std::string_view next_key() const { return rows[next].key; }

    RowList list;
    // Each key is followed by its record's number.
    std::vector<KeyedRow> rows;
    size_t next = 0;
  };
  static bool ComesLater(const std::unique_ptr<Block>& a,
                         const std::unique_ptr<Block>& b) {
    return a->next_key() > b->next_key();
  }

  // Opens the blocks that begin before the next row of the open ones.
  absl::Status OpenBlocks();
  absl::Status Unreadable() const;

  DefinitionPtr definition_;
  StagedContent content_;
  std::string prefix_;
  storage::RangeCursor blocks_;
  // A heap, with the block of the next row on top.
  std::vector<std::unique_ptr<Block>> open_;
  std::optional<Row> next_;
  StateFigures figures_;
};

}  // namespace deltaq::server
