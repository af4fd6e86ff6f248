// The records of an Arrow stream or file.

#include <utility>

#include "base/try.h"
#include "files/record_source.h"
#include "model/arrow/importer.h"
#include "model/arrow/stream_reader.h"

namespace deltaq::files {
namespace {

class ArrowRecords : public RecordSource {
 public:
  ArrowRecords(InputFile file, SchemaPtr schema, const FileFormat& format)
      : file_(std::move(file)),
        schema_(std::move(schema)),
        options_{format.allow_missing_columns, format.allow_unknown_columns} {}

  // Reads the schema, and matches its columns with the fields.
  absl::Status Start() {
    const auto read =
        [this](uint64_t offset, size_t count,
               std::string& storage) -> absl::StatusOr<std::string_view> {
      DQ_TRY(file_.Read(offset, count, storage));
      if (storage.size() != count) {
        return Error(Reason::kInvalidRecord, "it shrank while it was read");
      }
      return storage;
    };
    DQ_ASSIGN(arrow::StreamReader stream,
              arrow::StreamReader::Open({file_.size(), read}));
    DQ_ASSIGN(importer_,
              arrow::Importer::Make(stream.headings(), schema_, options_));
    stream_ = std::move(stream);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<RecordBatch>> Next() override {
    RecordBatch records(schema_);
    DQ_TRY(InFile(Fill(records)));
    if (records.empty()) {
      DQ_TRY(file_.CheckUnchanged());
      return std::nullopt;
    }
    records_ += records.size();
    return records;
  }

  void Rewind() override {
    stream_.reset();
    batch_ = nullptr;
    records_ = 0;
  }

  uint64_t records() const override { return records_; }
  uint64_t bytes_read() const override {
    return stream_ ? stream_->bytes_read() : 0;
  }
  std::optional<uint64_t> LineOf(uint64_t record) const override {
    return record;
  }
  const InputFile& file() const override { return file_; }
  std::string_view line_word() const override { return "row"; }

  // Adds the file's name to an error.
  absl::Status InFile(const absl::Status& status) const {
    if (const std::optional<RecordPlace> place = PlaceOf(status)) {
      return FieldError(ReasonOf(status), place->record, place->field,
                        ProblemOf(status));
    }
    return status.ok()
               ? status
               : Error(ReasonOf(status),
                       fmt::format("{}: {}", file_.name(), MessageOf(status)));
  }

 private:
  absl::Status Fill(RecordBatch& records) {
    if (!stream_) {
      DQ_TRY(Start());
    }
    while (records.bytes() < kBatchBytes / 2) {
      if (batch_ == nullptr || row_ == batch_->rows) {
        DQ_ASSIGN(batch_, stream_->Next());
        row_ = 0;
      }
      if (batch_ == nullptr) {
        break;
      }
      size_t count = std::min(batch_->rows - row_, kBatchBytes / 64);
      while (count > 1 && arrow::ImportedBytes(*batch_, row_, row_ + count,
                                               *schema_) > kBatchBytes) {
        count /= 2;
      }
      DQ_TRY(importer_->Append(*batch_, row_, row_ + count, records));
      row_ += count;
    }
    return absl::OkStatus();
  }

  const InputFile file_;
  const SchemaPtr schema_;
  const arrow::Importer::Options options_;
  std::optional<arrow::StreamReader> stream_;
  std::optional<arrow::Importer> importer_;
  const arrow::Batch* batch_ = nullptr;
  // The next row of `batch_`.
  size_t row_ = 0;
  uint64_t records_ = 0;
};

}  // namespace

absl::StatusOr<bool> IsArrowFile(const InputFile& file,
                                 const FileFormat& format) {
  std::string start;
  DQ_TRY(file.Read(0, 8, start));
  return !file.is_sheet() &&
         (format.syntax == Syntax::kArrow || arrow::StartsAsArrow(start));
}

absl::StatusOr<std::unique_ptr<RecordSource>> OpenArrowRecords(
    InputFile file, SchemaPtr schema, const FileFormat& format) {
  auto records = std::make_unique<ArrowRecords>(std::move(file),
                                                std::move(schema), format);
  DQ_TRY(records->InFile(records->Start()));
  return records;
}

}  // namespace deltaq::files
