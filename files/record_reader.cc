#include "files/record_reader.h"

#include <utility>

#include "base/try.h"
#include "base/worker_pool.h"
#include "files/record_source.h"
#include "files/unpack.h"

namespace deltaq::files {

RecordReader::RecordReader(std::unique_ptr<RecordSource> source,
                           SchemaPtr schema)
    : source_(std::move(source)), schema_(std::move(schema)) {}
RecordReader::RecordReader(RecordReader&&) noexcept = default;
RecordReader& RecordReader::operator=(RecordReader&&) noexcept = default;
RecordReader::~RecordReader() = default;

absl::StatusOr<RecordReader> RecordReader::Open(const std::string& path,
                                                SchemaPtr schema,
                                                const FileFormat& format) {
  DQ_ASSIGN(InputFile file, InputFile::Open(path));
  return Open(std::move(file), std::move(schema), format);
}

absl::StatusOr<RecordReader> RecordReader::Open(InputFile file,
                                                SchemaPtr schema,
                                                const FileFormat& format) {
  DQ_ASSIGN(file, Unpack(std::move(file), format));
  DQ_ASSIGN(const bool is_arrow, IsArrowFile(file, format));
  const auto open = is_arrow ? OpenArrowRecords : OpenTextRecords;
  DQ_ASSIGN(auto source, open(std::move(file), schema, format));
  return RecordReader(std::move(source), std::move(schema));
}

absl::StatusOr<std::optional<RecordBatch>> RecordReader::Next() {
  return source_->Next();
}

absl::Status RecordReader::ReadAll(
    absl::FunctionRef<absl::Status(RecordBatch&, const Place&)> take) {
  Rewind();
  absl::StatusOr<std::optional<RecordBatch>> batch = Next();
  WorkerPool helper(1);
  while (batch.ok() && batch->has_value()) {
    RecordBatch current = *std::exchange(*batch, std::nullopt);
    const Place place{records() - current.size(), bytes_read()};
    absl::Status taken;
    helper.RunBoth([&] { batch = Next(); },
                   [&] { taken = take(current, place); });
    DQ_TRY(taken);
  }
  return batch.status();
}

bool RecordReader::has_rows() const { return source_->has_rows(); }

absl::StatusOr<bool> RecordReader::NextRow(FileRow& row) {
  return source_->NextRow(row);
}

bool RecordReader::is_reject_file() const { return source_->is_reject_file(); }
const std::string& RecordReader::name() const { return source_->file().name(); }

std::string_view RecordReader::line_word() const {
  return source_->line_word();
}

void RecordReader::Rewind() { source_->Rewind(); }
uint64_t RecordReader::records() const { return source_->records(); }
uint64_t RecordReader::bytes_read() const { return source_->bytes_read(); }
uint64_t RecordReader::total_bytes() const { return source_->file().size(); }

uint64_t RecordReader::skipped_rows() const { return source_->skipped_rows(); }

std::vector<std::string> RecordReader::Warnings() const {
  return source_->Warnings();
}

std::optional<uint64_t> RecordReader::LineOf(uint64_t record) const {
  return source_->LineOf(record);
}

absl::Status RecordReader::Locate(const absl::Status& error) const {
  const std::optional<RecordPlace> place = PlaceOf(error);
  const std::optional<uint64_t> line =
      place ? LineOf(place->record) : std::nullopt;
  return line ? source_->FieldError(ReasonOf(error), *line, place->field,
                                    ProblemOf(error))
              : error;
}

}  // namespace deltaq::files
