#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "deltaq/batch.h"
#include "server/log/entries.h"

namespace deltaq::server {

// A place between two chunks of a DataSource's queue.
struct LogPlace {
  // The LUWs up to this position have been read.
  Position after{};
  // So have this many chunks of the next LUW.
  uint32_t chunks = 0;
};

// What one chunk holds of a range of positions.
struct Piece {
  bool whole() const { return first_luw == 0 && end_luw == entry->luws_size(); }
  // The DataSource's running count of LUWs at `begin` and at `end`.
  uint64_t luws_before() const;
  uint64_t luws_after() const;

  // The size of the whole chunk's records, or 0 if it is damaged.
  size_t DecodedBytes() const;

  // Returns the records under the schema of their own or a later version.
  absl::StatusOr<RecordBatch> Decode(const Definition& definition,
                                     uint32_t version) const;

  // The entry's own chunk has been moved to `chunk`.
  std::shared_ptr<const stored::Entry> entry;
  int first_luw = 0;
  int end_luw = 0;
  stored::Chunk chunk;
  LogPlace begin;
  LogPlace end;
};

// Reads a range of a queue chunk by chunk. It passes over entries that are
// cleaned up: a caller who must notice compares the pieces' counts of LUWs.
class PieceReader {
 public:
  PieceReader(storage::ClaimedStore& store, SourceId source, LogPlace from,
              Position through, size_t page_bytes);

  // Reads a copy of the state as if it were the one LUW of a queue.
  PieceReader(storage::ClaimedStore& store, const stored::Segment& copy,
              LogPlace from);

  // Nullopt at the end, or early if a segment is dropped while it is read.
  absl::StatusOr<std::optional<Piece>> Next();
  size_t held_bytes() const { return entries_ ? entries_->held_bytes() : 0; }

 private:
  storage::ClaimedStore* store_;
  std::optional<EntryCursor> entries_;
  std::shared_ptr<stored::Entry> entry_;
  LogPlace place_;
  Position through_;
};

}  // namespace deltaq::server
