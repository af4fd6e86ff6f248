#include "server/log/segment.h"

#include "server/format/discards.h"
#include "server/format/parse.h"
#include "server/log/chunk.h"

namespace deltaq::server {
namespace {

absl::Status DropMarked(storage::ClaimedStore& store, std::string_view prefix,
                        storage::WriteBatch& out) {
  return storage::RangeCursor(store, keys::Under(prefix), 1 << 16)
      .ForEach([&](const std::string& key, const std::string&) {
        Discard(keys::Chunks(StagingId{keys::LastNumber(key)}), out);
        out.Delete(key);
        return absl::OkStatus();
      });
}

}  // namespace

void SegmentWriter::Add(const RecordBatch& batch, uint32_t schema_version,
                        storage::WriteBatch& out, std::string package) {
  if (batch.empty()) {
    return;
  }
  const StagingId id{segment_.id()};
  if (segment_.chunks() == 0) {
    out.Put(keys::Staged(keys::kUnpublished, id), "");
  }
  out.Put(
      keys::Chunk(id, segment_.chunks()),
      MakeChunk(batch, schema_version, std::move(package)).SerializeAsString());
  segment_.set_chunks(segment_.chunks() + 1);
  records_ += batch.size();
  bytes_ += batch.bytes();
}

void PublishSegment(const stored::Segment& segment, storage::WriteBatch& out) {
  out.Delete(keys::Staged(keys::kUnpublished, StagingId{segment.id()}));
}

absl::StatusOr<std::optional<stored::Chunk>> ReadChunk(
    storage::ClaimedStore& store, const stored::Segment& segment,
    uint32_t index) {
  DQ_ASSIGN(const auto value,
            store.GetOne(keys::Chunk(StagingId{segment.id()}, index)));
  if (!value) {
    return std::nullopt;
  }
  DQ_ASSIGN(stored::Chunk chunk, Parse<stored::Chunk>(*value));
  return chunk;
}

absl::StatusOr<RecordBatch> ReadStagedChunk(storage::ClaimedStore& store,
                                            const Definition& definition,
                                            const stored::Segment& segment,
                                            uint32_t index) {
  DQ_ASSIGN(const auto chunk, ReadChunk(store, segment, index));
  if (!chunk) {
    return Damaged("an uploaded package is missing");
  }
  return DecodeChunk(*chunk, definition, definition.version());
}

absl::Status DropIfUnpublished(storage::ClaimedStore& store, StagingId id,
                               storage::WriteBatch& out) {
  return DropMarked(store, keys::Staged(keys::kUnpublished, id), out);
}

absl::Status DropAllUnpublished(storage::ClaimedStore& store,
                                storage::WriteBatch& out) {
  return DropMarked(store, keys::kUnpublished, out);
}

}  // namespace deltaq::server
