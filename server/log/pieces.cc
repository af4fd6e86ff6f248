#include "server/log/pieces.h"

#include "model/codec/package.h"
#include "server/format/parse.h"
#include "server/log/chunk.h"
#include "server/log/segment.h"

namespace deltaq::server {

uint64_t Piece::luws_before() const {
  return entry->totals().luws() - (entry->luws_size() - first_luw);
}

uint64_t Piece::luws_after() const {
  return luws_before() + (end.chunks == 0 ? end_luw - first_luw : 0);
}

size_t Piece::DecodedBytes() const {
  return MeasurePackage(chunk.package()).value_or(PackageSize{}).bytes;
}

absl::StatusOr<RecordBatch> Piece::Decode(const Definition& definition,
                                          uint32_t version) const {
  DQ_ASSIGN(RecordBatch all, DecodeChunk(chunk, definition, version));
  if (whole()) {
    return all;
  }
  size_t first_record = 0;
  size_t end_record = 0;
  for (int i = 0; i < end_luw; ++i) {
    end_record += entry->luws(i).records();
    first_record = i < first_luw ? end_record : first_record;
  }
  if (end_record > all.size()) {
    return Damaged("an entry of " + definition.name() + " lacks records");
  }
  RecordBatch records(all.schema_ptr());
  records.Append(all, first_record, end_record);
  return records;
}

PieceReader::PieceReader(storage::ClaimedStore& store, SourceId source,
                         LogPlace from, Position through, size_t page_bytes)
    : store_(&store),
      entries_(EntryCursor(store, source, from.after, page_bytes)),
      place_(from),
      through_(through) {}

PieceReader::PieceReader(storage::ClaimedStore& store,
                         const stored::Segment& copy, LogPlace from)
    : store_(&store),
      entry_(std::make_shared<stored::Entry>()),
      place_(from),
      through_(Position{1}) {
  entry_->add_luws()->set_position(1);
  entry_->mutable_totals()->set_luws(1);
  entry_->set_completed(true);
  *entry_->mutable_segment() = copy;
}

absl::StatusOr<std::optional<Piece>> PieceReader::Next() {
  if (place_.after >= through_) {
    return std::nullopt;
  }
  if (!entry_) {
    DQ_ASSIGN(auto entry, entries_->Next());
    if (!entry) {
      return std::nullopt;
    }
    entry_ = std::make_shared<stored::Entry>(*std::move(entry));
  }
  Piece piece{.entry = entry_,
              .first_luw = LuwAfter(*entry_, place_.after),
              .end_luw = LuwAfter(*entry_, through_),
              .begin = place_};
  if (piece.end_luw <= piece.first_luw) {
    return std::nullopt;
  }
  if (entry_->has_segment()) {
    DQ_ASSIGN(auto chunk, ReadChunk(*store_, entry_->segment(), place_.chunks));
    if (!chunk) {
      return std::nullopt;
    }
    piece.chunk = *std::move(chunk);
  } else {
    piece.chunk = std::move(*entry_->mutable_chunk());
  }
  if (++place_.chunks >= entry_->segment().chunks()) {
    place_ = {Position{entry_->luws(piece.end_luw - 1).position()}};
    entry_.reset();
  }
  piece.end = place_;
  return piece;
}

}  // namespace deltaq::server
