#include "server/delivery/packager.h"

#include <utility>

#include "model/arrow/stream_writer.h"
#include "model/codec/package.h"
#include "model/wire/wire.h"
#include "server/commit/environment.h"
#include "server/format/parse.h"

namespace deltaq::server {
namespace {

// A larger record travels alone, so that a package is too large for a stock
// client only if its one record is.
constexpr size_t kLargeRecordBytes = size_t{1} << 20;

}  // namespace

Packager::Packager(PieceReader pieces, View view, Options options, Place from)
    : pieces_(std::move(pieces)),
      view_(std::move(view)),
      options_(std::move(options)),
      schema_(options_.stamps ? WithStampFields(*view_.schema())
                              : view_.schema()),
      place_(from),
      package_(schema_) {}

absl::StatusOr<std::optional<v1::Records>> Packager::Next() {
  const size_t limit = options_.package_bytes;
  for (size_t read_bytes = 0; package_.bytes() < limit;) {
    DQ_ASSIGN(const size_t piece_bytes, NextPieceBytes());
    if (!piece_ || (piece_bytes > kStockMessageBytes && !package_.empty())) {
      break;
    }
    if (read_bytes != 0 &&
        (read_bytes >= limit || piece_bytes > kStockMessageBytes)) {
      return v1::Records();
    }
    read_bytes += piece_bytes;
    const std::optional<size_t> bytes = UnchangedBytes();
    // Columns can pass a piece on whole. Arrow only spares it the conversion.
    const bool is_columns = options_.encoding == v1::ENCODING_COLUMNS;
    const size_t most_whole_bytes = is_columns ? 2 * limit
                                    : options_.encoding == v1::ENCODING_ARROW
                                        ? limit / 2
                                        : limit / 32;
    if (!bytes || *bytes > most_whole_bytes) {
      DQ_ASSIGN(const bool has_room, Fill());
      if (!has_room) {
        break;
      }
      continue;
    }
    // A piece of a fair size goes out as it is stored.
    if (is_columns && *bytes >= limit / 32) {
      if (!package_.empty()) {
        break;
      }
      v1::Records records = Wrap(std::move(*piece_->chunk.mutable_package()));
      Pop();
      return records;
    }
    if (!DecodePackage(piece_->chunk.package(), package_).ok()) {
      return Damaged("records of " + options_.definition->name() +
                     " cannot be read");
    }
    Pop();
  }
  if (package_.empty()) {
    return std::nullopt;
  }
  return TakePackage();
}

absl::StatusOr<v1::Records> Packager::TakePackage() {
  const RecordBatch package = std::exchange(package_, RecordBatch(schema_));
  if (options_.encoding == v1::ENCODING_COLUMNS) {
    return Wrap(EncodePackage(package));
  }
  v1::Records records;
  records.set_source(options_.definition->name());
  if (options_.encoding != v1::ENCODING_ARROW) {
    *records.mutable_rows() = ToRows(package);
    return records;
  }
  const arrow::StreamWriter writer(records.source(), schema_, options_.as_text);
  std::string& stream = *records.mutable_arrow()->mutable_stream();
  writer.AppendSchema(stream);
  DQ_TRY(writer.AppendBatch(package, stream));
  arrow::StreamWriter::AppendEnd(stream);
  return records;
}

size_t Packager::held_bytes() const {
  return pieces_.held_bytes() + package_.bytes() +
         (piece_ ? piece_->chunk.package().size() : 0) +
         (converted_ ? converted_->bytes() : 0);
}

absl::StatusOr<size_t> Packager::NextPieceBytes() {
  DQ_ASSIGN(const bool more, Peek());
  return more ? piece_->DecodedBytes() : 0;
}

absl::StatusOr<bool> Packager::Peek() {
  if (!piece_ && place_.luws != options_.end_luws) {
    DQ_ASSIGN(piece_, pieces_.Next());
    if (!piece_ || piece_->luws_before() != place_.luws) {
      return Error(
          Reason::kPurged,
          "records of " + options_.definition->name() +
              " are missing from the request, so reading cannot continue; "
              "reset the subscription and load a new init");
    }
  }
  return piece_.has_value();
}

void Packager::Pop() {
  place_ = {.log = piece_->end, .luws = piece_->luws_after()};
  piece_.reset();
  converted_.reset();
}

std::optional<size_t> Packager::UnchangedBytes() const {
  const stored::Chunk& chunk = piece_->chunk;
  const Definition& definition = *options_.definition;
  const uint32_t version = chunk.schema_version();
  const auto schema = definition.SchemaOf(version);
  const auto size = MeasurePackage(chunk.package());
  // Equal names and types are not enough: a field may have been replaced.
  if (place_.records != 0 || !piece_->whole() || !schema.ok() || !size.ok() ||
      options_.stamps || (*schema)->id() != schema_->id() ||
      definition.field_ids[version - 1] !=
          definition.field_ids[options_.schema_version - 1] ||
      !view_.PassesThrough(piece_->entry->completed(), chunk.has_deletes())) {
    return std::nullopt;
  }
  return size->bytes;
}

absl::Status Packager::Convert() {
  DQ_ASSIGN(RecordBatch queued,
            piece_->Decode(*options_.definition, options_.schema_version));
  const stored::Entry& entry = *piece_->entry;
  converted_.emplace(schema_);
  if (!options_.stamps) {
    view_.Convert(std::move(queued), entry.completed(), *converted_);
    return absl::OkStatus();
  }
  size_t begin = 0;
  for (int i = piece_->first_luw; i < piece_->end_luw; ++i) {
    const stored::Luw& luw = entry.luws(i);
    // A chunk of a large LUW has only some of its records.
    const size_t end = i + 1 == piece_->end_luw
                           ? queued.size()
                           : std::min(queued.size(), begin + luw.records());
    RecordBatch of_luw(queued.schema_ptr());
    of_luw.Append(queued, std::exchange(begin, end), end);
    RecordBatch delivered(view_.schema());
    view_.Convert(std::move(of_luw), entry.completed(), delivered);
    const Stamp stamp{luw.position(),
                      luw.has_commit_time() ? luw.commit_time() : entry.time()};
    AppendStamped(delivered, options_.stamp_of_copy.value_or(stamp),
                  *converted_);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Packager::Fill() {
  if (!converted_) {
    DQ_TRY(Convert());
  }
  const size_t begin = std::min<size_t>(place_.records, converted_->size());
  size_t end = converted_->size();
  bool has_room = true;
  if (size_t bytes = package_.bytes();
      bytes + converted_->bytes() > options_.package_bytes) {
    for (end = begin;
         end < converted_->size() && bytes < options_.package_bytes; ++end) {
      const size_t record_bytes = converted_->RecordBytes(end);
      if (record_bytes > kLargeRecordBytes &&
          (end > begin || !package_.empty())) {
        has_room = false;
        break;
      }
      bytes += record_bytes;
    }
  }
  package_.Append(*converted_, begin, end);
  place_.records = end;
  if (end == converted_->size()) {
    Pop();
  }
  return has_room;
}

v1::Records Packager::Wrap(std::string package) const {
  v1::Records records;
  records.set_source(options_.definition->name());
  records.mutable_columns()->set_schema_id(schema_->id());
  records.mutable_columns()->set_package(std::move(package));
  return records;
}

}  // namespace deltaq::server
