#include "client/files/record_reader.h"

#include <algorithm>

#include "base/try.h"
#include "client/files/input_file.h"
#include "client/files/row_scanner.h"
#include "fmt/format.h"
#include "model/text/column_map.h"
#include "model/text/record_writer.h"
#include "model/text/spelling.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr size_t kBatchBytes = 1 << 20;

absl::StatusOr<bool> StartsAsPulled(const InputFile& file,
                                    const Schema& schema) {
  std::string header;
  text::AppendHeader(text::OutputFormat::kCsv, schema, header);
  std::string start;
  DQ_TRY(file.Read(0, header.size() + 16, start));
  return start.starts_with(header) || start.starts_with(R"({"RECORDMODE":")");
}

bool NamesTotal(std::string_view text) {
  text = text::Trim(text);
  text::ConsumeLast(text, ":");
  return text::IsOneOf(
      text, {"total", "totals", "grand total", "sum", "summe", "gesamt",
             "gesamtsumme", "gesamtergebnis", "ergebnis"});
}

}  // namespace

class RecordReader::Impl {
 public:
  Impl(InputFile file, SchemaPtr schema, const FileFormat& format, bool pulled)
      : file_(std::move(file)),
        schema_(std::move(schema)),
        format_(format),
        pulled_(pulled),
        map_(*schema_),
        spelling_(format.spelling),
        values_(schema_->size()),
        buffers_(schema_->size()),
        given_in_(map_.unknown()) {}

  absl::Status Open() {
    DQ_ASSIGN(start_, RowScanner::Open(file_, format_, {map_.names()}));
    Rewind();
    if (!start_->has_header()) {
      return absl::OkStatus();
    }
    DQ_TRY(CheckHeader());
    for (const RowScanner::TitleRow& row : start_->title_rows()) {
      if (LooksLikeRecord(row.cells)) {
        return file_.ErrorAt(
            row.line, fmt::format("this reads like a record, but stands above "
                                  "the header in line {}; move or remove it",
                                  start_->line()));
      }
    }
    return absl::OkStatus();
  }

  void Rewind() {
    rows_ = start_->Clone();
    records_ = 0;
  }

  absl::StatusOr<std::optional<RecordBatch>> Next() {
    RecordBatch batch(schema_);
    const uint64_t enough = bytes_read() + kBatchBytes;
    while (batch.empty() ||
           (bytes_read() < enough &&
            (batch.size() % 64 != 0 || batch.bytes() < kBatchBytes))) {
      DQ_ASSIGN(const bool more, rows_->Next());
      if (!more) {
        DQ_TRY(file_.CheckUnchanged());
        break;
      }
      DQ_TRY(AddRow(batch));
      ++records_;
    }
    return batch.empty() ? std::nullopt : std::optional(std::move(batch));
  }

  std::optional<uint64_t> LineOf(uint64_t record) const {
    const std::unique_ptr<RowScanner> rows = start_->Clone();
    for (uint64_t seen = 1; rows->Next().value_or(false); ++seen) {
      if (seen == record) {
        return rows->line();
      }
    }
    return std::nullopt;
  }

  absl::Status FieldError(Reason reason, uint64_t line, std::string_view field,
                          std::string_view problem) const {
    return Error(reason,
                 fmt::format("{}, line {}{}{}: {}", file_.name(), line,
                             field.empty() ? "" : ", field ", field, problem));
  }

  uint64_t records() const { return records_; }
  uint64_t bytes_read() const { return rows_->lines().offset(); }
  uint64_t total_bytes() const { return file_.size(); }

 private:
  // In JSON Lines, any row may bring new titles.
  void MapTitles(const RowScanner& rows) {
    while (targets_.size() < rows.titles().size()) {
      targets_.push_back(map_.Find(rows.titles()[targets_.size()]));
    }
  }

  absl::Status RowProblem(std::string_view problem) const {
    return file_.ErrorAt(rows_->line(), problem);
  }

  absl::Status UnknownColumn(size_t column) const {
    const std::string& title = rows_->titles()[column];
    return RowProblem(fmt::format(
        "{} matches no field; add an alias, or --allow-unknown-columns",
        title.empty()
            ? fmt::format("column {}, which has no title,", column + 1)
            : "the column " + text::Excerpt(title)));
  }

  // Notes that the current row has a column for this target.
  absl::Status Claim(size_t target) {
    if (std::exchange(given_in_[target], row_stamp_) != row_stamp_) {
      return absl::OkStatus();
    }
    return RowProblem(fmt::format(
        "two columns stand for {}",
        target == map_.mode() ? "the record mode" : (*schema_)[target].name));
  }

  absl::Status CheckNoneMissing(bool keys_suffice) const {
    std::vector<std::string_view> missing;
    bool key = false;
    for (size_t i = 0; i < schema_->size(); ++i) {
      const Field& field = (*schema_)[i];
      if (given_in_[i] != row_stamp_ && (field.key || !keys_suffice)) {
        missing.push_back(field.name);
        key |= field.key;
      }
    }
    if (missing.empty()) {
      return absl::OkStatus();
    }
    return RowProblem(fmt::format(
        "there is no column for {}; {}", fmt::join(missing, ", "),
        key ? "a key cannot be missing"
            : "with --allow-missing-columns, a missing field is null"));
  }

  absl::Status CheckHeader() {
    MapTitles(*rows_);
    ++row_stamp_;
    absl::Status unknown;
    for (size_t column = 0; column < targets_.size(); ++column) {
      if (targets_[column] != map_.unknown()) {
        DQ_TRY(Claim(targets_[column]));
      } else if (!rows_->titles()[column].empty() &&
                 !format_.allow_unknown_columns) {
        unknown.Update(UnknownColumn(column));
      }
    }
    DQ_TRY(unknown);
    return CheckNoneMissing(format_.allow_missing_columns);
  }

  // Sorting a file can move its header down, and what is above it must not pass
  // for titles.
  bool LooksLikeRecord(const std::vector<std::string>& cells) {
    size_t filled = 0;
    bool typed = false;
    for (size_t column = 0; column < cells.size(); ++column) {
      const size_t field = targets_[column];
      if (field >= schema_->size() || cells[column].empty()) {
        continue;
      }
      const FieldType& type = (*schema_)[field].type;
      if (!spelling_.Read(type, cells[column], buffers_[field]).ok()) {
        return false;
      }
      ++filled;
      typed |= type.kind != FieldType::Kind::kText;
    }
    return typed && 2 * filled > cells.size();
  }

  // The word stands first, and numbers alone follow.
  bool LooksLikeTotal() const {
    bool named = false;
    for (const text::TextCell& cell : rows_->cells()) {
      const std::string_view text = text::Trim(cell.text);
      if (text.empty()) {
        continue;
      }
      if (named ? text.find_first_of("0123456789") == std::string_view::npos
                : !NamesTotal(text)) {
        return false;
      }
      named = true;
    }
    return named;
  }

  absl::Status AddRow(RecordBatch& batch) {
    if (rows_->lines().at_end() && rows_->has_header() && !pulled_ &&
        !format_.skip_footer && LooksLikeTotal()) {
      return RowProblem(
          "the last row looks like a total; drop it with --skip-footer 1, or "
          "keep it with --skip-footer 0");
    }
    MapTitles(*rows_);
    ++row_stamp_;
    std::ranges::fill(values_, Value());
    RecordMode mode = RecordMode::kAfter;
    const std::vector<text::TextCell>& cells = rows_->cells();
    for (size_t column = 0; column < cells.size(); ++column) {
      if (cells[column].kind != text::TextCell::Kind::kAbsent) {
        DQ_TRY(ReadColumn(column, mode));
      }
    }
    if (!rows_->has_header()) {
      DQ_TRY(CheckNoneMissing(format_.allow_missing_columns ||
                              mode == RecordMode::kDelete));
    }
    batch.Add(mode, values_);
    return absl::OkStatus();
  }

  absl::Status ReadColumn(size_t column, RecordMode& mode) {
    const text::TextCell& cell = rows_->cells()[column];
    const size_t target = targets_[column];
    if (target == map_.unknown()) {
      const bool spare = rows_->has_header() && text::Trim(cell.text).empty();
      return format_.allow_unknown_columns || spare ? absl::OkStatus()
                                                    : UnknownColumn(column);
    }
    DQ_TRY(Claim(target));
    if (target == map_.mode()) {
      const absl::StatusOr<RecordMode> read = text::ReadMode(cell.text);
      mode = read.value_or(mode);
      return read.ok() ? absl::OkStatus()
                       : RowProblem(MessageOf(read.status()));
    }
    if (cell.text.empty() && cell.kind != text::TextCell::Kind::kQuoted) {
      return absl::OkStatus();
    }
    absl::StatusOr<Value> value = ReadCell(target, cell);
    if (!value.ok() && !surveyed_) {
      DQ_TRY(Survey());
      value = ReadCell(target, cell);
    }
    if (!value.ok()) {
      return FieldError(Reason::kInvalidRecord, rows_->line(),
                        (*schema_)[target].name, MessageOf(value.status()));
    }
    values_[target] = *value;
    return absl::OkStatus();
  }

  absl::StatusOr<Value> ReadCell(size_t field, const text::TextCell& cell) {
    if (cell.kind == text::TextCell::Kind::kNested) {
      return Error(Reason::kInvalidRecord,
                   "the value is an object or an array, but records are flat");
    }
    const text::Spelling& spelling =
        cell.kind == text::TextCell::Kind::kNumber ? json_numbers_ : spelling_;
    return spelling.Read((*schema_)[field].type, cell.text, buffers_[field]);
  }

  // Reads the whole file for what settles its spelling. Most files never need
  // this, since each of their values has one meaning.
  absl::Status Survey() {
    surveyed_ = true;
    text::Evidence evidence;
    const std::unique_ptr<RowScanner> rows = start_->Clone();
    for (;;) {
      DQ_ASSIGN(const bool more, rows->Next());
      if (!more) {
        break;
      }
      MapTitles(*rows);
      for (size_t column = 0; column < rows->cells().size(); ++column) {
        const text::TextCell& cell = rows->cells()[column];
        if (targets_[column] < schema_->size() &&
            cell.kind != text::TextCell::Kind::kNumber) {
          evidence.Note((*schema_)[targets_[column]].type, cell.text);
        }
      }
    }
    spelling_.Settle(evidence, rows->favours_points());
    return absl::OkStatus();
  }

  const InputFile file_;
  const SchemaPtr schema_;
  const FileFormat format_;
  const bool pulled_;
  const text::ColumnMap map_;
  const text::Spelling json_numbers_ =
      text::Spelling::WithPoints(format_.spelling.time_zone);
  text::Spelling spelling_;
  bool surveyed_ = false;

  // Stays before the first row.
  std::unique_ptr<RowScanner> start_;
  std::unique_ptr<RowScanner> rows_;
  uint64_t records_ = 0;
  // For each column, what ColumnMap::Find said.
  std::vector<size_t> targets_;

  // The current row, by field.
  std::vector<Value> values_;
  std::vector<std::string> buffers_;
  // For each field and the mode, the last row that had a column for it.
  std::vector<uint64_t> given_in_;
  uint64_t row_stamp_ = 0;
};

RecordReader::RecordReader(std::unique_ptr<Impl> impl)
    : impl_(std::move(impl)) {}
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
  DQ_ASSIGN(const bool pulled, StartsAsPulled(file, *schema));
  const FileFormat& chosen =
      pulled && format.if_canonical ? *format.if_canonical : format;
  if (!chosen.encoding.empty()) {
    DQ_ASSIGN(file, file.Decode(chosen.encoding));
  }
  auto impl = std::make_unique<Impl>(std::move(file), std::move(schema), chosen,
                                     pulled);
  DQ_TRY(impl->Open());
  return RecordReader(std::move(impl));
}

absl::StatusOr<std::optional<RecordBatch>> RecordReader::Next() {
  return impl_->Next();
}

void RecordReader::Rewind() { impl_->Rewind(); }
uint64_t RecordReader::records() const { return impl_->records(); }
uint64_t RecordReader::bytes_read() const { return impl_->bytes_read(); }
uint64_t RecordReader::total_bytes() const { return impl_->total_bytes(); }

std::optional<uint64_t> RecordReader::LineOf(uint64_t record) const {
  return impl_->LineOf(record);
}

absl::Status RecordReader::Locate(const absl::Status& error) const {
  const std::optional<RecordPlace> place = PlaceOf(error);
  const std::optional<uint64_t> line =
      place ? LineOf(place->record) : std::nullopt;
  return line ? impl_->FieldError(ReasonOf(error), *line, place->field,
                                  ProblemOf(error))
              : error;
}

}  // namespace deltaq::files
