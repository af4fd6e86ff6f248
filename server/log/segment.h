#pragma once

// A segment holds more records than fit in memory. It is written without a lock
// and marked as unpublished; the commit that first refers to it takes the mark
// away, and a restart drops every segment that still has one.

#include <cstdint>

#include "deltaq/batch.h"
#include "server/format/definition.h"
#include "server/format/keys.h"
#include "server/format/stored.pb.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

class SegmentWriter {
 public:
  explicit SegmentWriter(StagingId id) { segment_.set_id(Number(id)); }

  // Adds a chunk, unless the batch is empty. `package` is as for MakeChunk.
  void Add(const RecordBatch& batch, uint32_t schema_version,
           storage::WriteBatch& out, std::string package = {});

  const stored::Segment& segment() const { return segment_; }
  uint64_t records() const { return records_; }
  uint64_t bytes() const { return bytes_; }

 private:
  stored::Segment segment_;
  uint64_t records_ = 0;
  uint64_t bytes_ = 0;
};

void PublishSegment(const stored::Segment& segment, storage::WriteBatch& out);

// Nullopt if the segment has been dropped.
absl::StatusOr<std::optional<stored::Chunk>> ReadChunk(
    storage::ClaimedStore& store, const stored::Segment& segment,
    uint32_t index);

// Returns records of a segment that the caller has staged itself, under the
// definition's latest schema.
absl::StatusOr<RecordBatch> ReadStagedChunk(storage::ClaimedStore& store,
                                            const Definition& definition,
                                            const stored::Segment& segment,
                                            uint32_t index);

// Drops the segment only if it is still marked.
absl::Status DropIfUnpublished(storage::ClaimedStore& store, StagingId id,
                               storage::WriteBatch& out);
absl::Status DropAllUnpublished(storage::ClaimedStore& store,
                                storage::WriteBatch& out);

}  // namespace deltaq::server
