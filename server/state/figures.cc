#include "server/state/figures.h"

#include <xxhash.h>

#include <algorithm>

#include "fmt/format.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

// The checksum is stored, so this hash is part of the format.
uint64_t HashOfRow(std::string_view key, const StoredRow& row) {
  return XXH3_64bits_withSeed(
      row.values.data(), row.values.size(),
      XXH3_64bits_withSeed(key.data(), key.size(), row.schema_version));
}

}  // namespace

void StateFigures::Add(std::string_view key, const StoredRow& row) {
  if (key > highest_key) {
    highest_key = key;
  }
  if (row.live()) {
    ++rows;
    checksum += HashOfRow(key, row);
  } else {
    ++tombstones;
  }
}

void StateFigures::Remove(std::string_view key, const StoredRow& row) {
  if (row.live()) {
    --rows;
    checksum -= HashOfRow(key, row);
  } else {
    --tombstones;
  }
}

void StateFigures::operator+=(const StateFigures& other) {
  rows += other.rows;
  tombstones += other.tombstones;
  checksum += other.checksum;
  highest_key = std::max(highest_key, other.highest_key);
}

void StateFigures::AddTo(stored::Queue& queue) const {
  queue.set_rows(queue.rows() + rows);
  queue.set_tombstones(queue.tombstones() + tombstones);
  if (queue.has_checksum()) {
    queue.set_checksum(queue.checksum() + checksum);
  }
  if (queue.has_highest_key() && highest_key > queue.highest_key()) {
    queue.set_highest_key(highest_key);
  }
}

absl::Status StateFigures::CheckAgainst(const stored::Queue& queue,
                                        const std::string& source) const {
  if (rows != queue.rows()) {
    return Damaged(fmt::format("the state of {} has {} rows in place of {}",
                               source, rows, queue.rows()));
  }
  if (tombstones != queue.tombstones()) {
    return Damaged(
        fmt::format("the state of {} remembers {} deleted keys in place of {}",
                    source, tombstones, queue.tombstones()));
  }
  if ((queue.has_checksum() && checksum != queue.checksum()) ||
      (queue.has_highest_key() && highest_key > queue.highest_key())) {
    return Damaged(fmt::format(
        "the rows in the state of {} are not those that were written", source));
  }
  return absl::OkStatus();
}

absl::Status ForEachRow(
    storage::ClaimedStore& store, SourceId source, size_t step_bytes,
    absl::FunctionRef<void(const std::string& key, const StoredRow&)> visit) {
  return storage::RangeCursor(store, keys::Under(keys::RowPrefix(source)),
                              step_bytes)
      .ForEach([&](const std::string& key,
                   const std::string& bytes) -> absl::Status {
        DQ_ASSIGN(const StoredRow row, StoredRow::Parse(bytes));
        visit(key, row);
        return absl::OkStatus();
      });
}

}  // namespace deltaq::server
