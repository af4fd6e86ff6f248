// The records of a CSV file, a JSON file or a workbook's sheet.

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "files/record_source.h"
#include "files/reject_format.h"
#include "files/row_scanner.h"
#include "files/unpack.h"
#include "files/xlsx_sheet.h"
#include "fmt/format.h"
#include "model/text/column_map.h"
#include "model/text/json_splitter.h"
#include "model/text/record_writer.h"
#include "model/text/spelling.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

absl::StatusOr<bool> StartsAsPulled(const InputFile& file,
                                    const Schema& schema) {
  std::string header;
  text::AppendHeader(text::OutputFormat::kCsv, schema, header);
  std::string reject_header = RejectHeader(schema);
  // The editor that mends a reject file may add a mark, or change line ends.
  reject_header.pop_back();
  std::string start;
  DQ_TRY(file.Read(0, reject_header.size() + 16, start));
  std::string_view unmarked = start;
  text::Consume(unmarked, text::kByteOrderMark);
  return start.starts_with(header) || unmarked.starts_with(reject_header) ||
         start.starts_with(R"({"RECORDMODE":")");
}

class TextRecords : public RecordSource {
 public:
  TextRecords(InputFile file, SchemaPtr schema, const FileFormat& format)
      : file_(std::move(file)),
        schema_(std::move(schema)),
        format_(format),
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
    for (const TitleRow& row : start_->header().rows_above) {
      if (LooksLikeRecord(row.cells)) {
        return file_.ErrorAt(
            row.line, fmt::format("this reads like a record, but stands above "
                                  "the header in {} {}; move or remove it",
                                  line_word(), start_->line()));
      }
    }
    return absl::OkStatus();
  }

  void Rewind() final {
    rows_ = start_->Clone();
    records_ = 0;
    survey_failure_ = absl::OkStatus();
  }

  absl::StatusOr<std::optional<RecordBatch>> Next() override {
    RecordBatch batch(schema_);
    batch.Reserve(records_in_last_batch_);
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
    records_in_last_batch_ = batch.size();
    return batch.empty() ? std::nullopt : std::optional(std::move(batch));
  }

  bool has_rows() const override { return true; }

  absl::StatusOr<bool> NextRow(FileRow& row) override {
    passes_bad_rows_ = true;
    const absl::StatusOr<bool> more = rows_->Next();
    if (!more.value_or(rows_->is_misshapen())) {
      DQ_TRY(more.status());
      DQ_TRY(file_.CheckUnchanged());
      return false;
    }
    row = {.line = rows_->line(), .values = values_};
    // It is OK if each cell is known to stand for its field.
    absl::Status shape = more.status();
    ReadAllCells(row, shape);
    DQ_TRY(survey_failure_);
    if (!shape.ok()) {
      row.problems = {std::string(MessageOf(shape))};
      row.misshapen = rows_->RowText();
      if (!ModeIsCertainInAnyShape()) {
        row.mode.reset();
      }
    }
    ++records_;
    return true;
  }

  bool is_reject_file() const override {
    return std::ranges::count(targets_, ignored()) != 0;
  }

  std::optional<uint64_t> LineOf(uint64_t record) const override {
    const std::unique_ptr<RowScanner> rows = start_->Clone();
    const auto next = [&rows] {
      const absl::StatusOr<bool> more = rows->Next();
      return more.value_or(rows->is_misshapen());
    };
    for (uint64_t seen = 1; next(); ++seen) {
      if (seen == record) {
        return rows->line();
      }
    }
    return std::nullopt;
  }

  const InputFile& file() const override { return file_; }
  std::string_view line_word() const override {
    return file_.origin().line_word;
  }
  uint64_t records() const override { return records_; }
  uint64_t bytes_read() const override { return rows_->lines().offset(); }
  uint64_t skipped_rows() const override { return rows_->skipped_rows(); }
  std::vector<std::string> Warnings() const override {
    std::vector<std::string> warnings = rows_->Warnings();
    std::ranges::copy(file_.origin().warnings, std::back_inserter(warnings));
    return warnings;
  }

 private:
  // The target of the columns that only a reject file has.
  size_t ignored() const { return map_.unknown() + 1; }

  // In JSON Lines, any row may bring new titles.
  void MapTitles(const RowScanner& rows) {
    while (targets_.size() < rows.titles().size()) {
      const std::string& title = rows.titles()[targets_.size()];
      const size_t target =
          map_.Find(title.empty() ? NameOfUntitled(targets_.size()) : title);
      const bool is_ignored =
          target == map_.unknown() &&
          (title == kRejectLineTitle || title == kRejectReasonTitle);
      targets_.push_back(is_ignored ? ignored() : target);
    }
  }

  absl::Status RowProblem(std::string_view problem) const {
    return file_.ErrorAt(rows_->line(), problem);
  }

  absl::Status UnknownColumn(size_t column) const {
    const std::string& title = rows_->titles()[column];
    if (title.empty()) {
      return RowProblem(fmt::format(
          "column {} has a value but no title; add a field with the alias {}, "
          "or ignore the column with --allow-unknown-columns",
          column + 1, NameOfUntitled(column)));
    }
    return RowProblem(
        fmt::format("the column {} matches no field; add an alias, or "
                    "--allow-unknown-columns",
                    text::Excerpt(title)));
  }

  std::string_view NameOfTarget(size_t target) const {
    return target == map_.mode() ? std::string_view("the record mode")
                                 : (*schema_)[target].name;
  }

  // Notes that the current row has a column for this target.
  absl::Status Claim(size_t target) {
    if (std::exchange(given_in_[target], row_stamp_) != row_stamp_) {
      return absl::OkStatus();
    }
    return RowProblem(
        fmt::format("two columns stand for {}", NameOfTarget(target)));
  }

  // Returns the fields that the current row, or the header, has no column for.
  std::vector<std::string_view> MissingFields(bool only_keys) const {
    std::vector<std::string_view> missing;
    for (size_t i = 0; i < schema_->size(); ++i) {
      const Field& field = (*schema_)[i];
      if (given_in_[i] != row_stamp_ && (field.key || !only_keys)) {
        missing.push_back(field.name);
      }
    }
    return missing;
  }

  absl::Status CheckNoneMissing(bool keys_suffice) const {
    const std::vector<std::string_view> missing = MissingFields(keys_suffice);
    if (missing.empty()) {
      return absl::OkStatus();
    }
    return RowProblem(fmt::format(
        "there is no column for {}; {}", fmt::join(missing, ", "),
        MissingFields(/*only_keys=*/true).empty()
            ? "with --allow-missing-columns, a missing field is null"
            : "a key cannot be missing"));
  }

  absl::Status CheckHeader() {
    MapTitles(*rows_);
    ++row_stamp_;
    std::optional<size_t> unknown;
    for (size_t column = 0; column < targets_.size(); ++column) {
      const std::string& title = rows_->titles()[column];
      const size_t namesake = map_.Find(rows_->header().written[column]);
      if (targets_[column] == ignored()) {
        continue;
      }
      if (targets_[column] != map_.unknown()) {
        DQ_TRY(Claim(targets_[column]));
      } else if (namesake != map_.unknown()) {
        return RowProblem(fmt::format(
            "two columns stand for {}; add a field with the name or alias {} "
            "for the later one",
            NameOfTarget(namesake), text::Excerpt(title)));
      } else if (!title.empty() && !format_.allow_unknown_columns && !unknown) {
        unknown = column;
      }
    }
    // Allowing both would load nulls in place of a column that was renamed.
    if (const auto missing = MissingFields(/*only_keys=*/false);
        unknown && !missing.empty() && !format_.allow_missing_columns) {
      return RowProblem(fmt::format(
          "the column {} matches no field, and there is no column for {}; if "
          "they are the same, add the title to the field's aliases. Only if "
          "they are not, use --allow-unknown-columns and "
          "--allow-missing-columns",
          text::Excerpt(rows_->titles()[*unknown]), fmt::join(missing, ", ")));
    }
    if (unknown) {
      return UnknownColumn(*unknown);
    }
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

  // Whether a sheet's cell has no value, stands in several rows, or is a number
  // that may have lost its last digits.
  static bool IsDoubtful(const text::TextCell& cell) {
    return cell.kind == text::TextCell::Kind::kUnreadable ||
           cell.kind == text::TextCell::Kind::kRepeated ||
           (cell.kind == text::TextCell::Kind::kNumber &&
            cell.text.find('E') != std::string_view::npos);
  }

  absl::Status AddRow(RecordBatch& batch) {
    MapTitles(*rows_);
    ++row_stamp_;
    std::ranges::fill(values_, Value());
    RecordMode mode = RecordMode::kAfter;
    const std::vector<text::TextCell>& cells = rows_->cells();
    const bool has_header = rows_->has_header();
    const std::span<const Field> fields = schema_->fields();
    for (size_t column = 0; column < cells.size(); ++column) {
      const size_t field = targets_[column];
      const std::string_view text = cells[column].text;
      const bool is_usual =
          has_header && field < fields.size() && !text.empty() &&
          !IsDoubtful(cells[column]) &&
          spelling_.ReadUsual(fields[field].type, text, values_[field]);
      if (!is_usual && cells[column].kind != text::TextCell::Kind::kAbsent) {
        DQ_TRY(ReadColumn(column, mode));
      }
    }
    if (!has_header) {
      DQ_TRY(CheckNoneMissing(format_.allow_missing_columns ||
                              mode == RecordMode::kDelete));
    }
    batch.Add(mode, values_);
    return absl::OkStatus();
  }

  // Unlike AddRow, this goes on after a problem.
  void ReadAllCells(FileRow& row, absl::Status& shape) {
    MapTitles(*rows_);
    ++row_stamp_;
    std::ranges::fill(values_, Value());
    RecordMode mode = RecordMode::kAfter;
    const std::vector<text::TextCell>& cells = rows_->cells();
    for (size_t column = 0; column < std::min(cells.size(), targets_.size());
         ++column) {
      const size_t target = targets_[column];
      const bool is_first =
          target < map_.unknown() && given_in_[target] != row_stamp_;
      if (cells[column].kind == text::TextCell::Kind::kAbsent) {
        continue;
      }
      const absl::Status read = ReadColumn(column, mode);
      if (!is_first) {
        shape.Update(read);
      } else if (!read.ok()) {
        row.problems.emplace_back(MessageOf(read));
        row.unread_cells.emplace(target, cells[column].text);
      }
    }
    if (!rows_->has_header()) {
      shape.Update(CheckNoneMissing(format_.allow_missing_columns ||
                                    mode == RecordMode::kDelete));
    }
    if (!row.unread_cells.contains(map_.mode())) {
      row.mode = mode;
    }
  }

  // A separator too many or too few cannot move the first cell.
  bool ModeIsCertainInAnyShape() const {
    return rows_->has_header() &&
           std::find(targets_.begin() + 1, targets_.end(), map_.mode()) ==
               targets_.end();
  }

  absl::Status ReadColumn(size_t column, RecordMode& mode) {
    const text::TextCell& cell = rows_->cells()[column];
    const size_t target = targets_[column];
    if (target == ignored()) {
      return absl::OkStatus();
    }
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
    if (file_.is_sheet() && IsDoubtful(cell)) {
      DQ_TRY(CheckDoubtfulCell(column, (*schema_)[target]));
    }
    absl::StatusOr<Value> value = ReadCell(target, cell);
    if (!value.ok() && !surveyed_ && survey_failure_.ok()) {
      survey_failure_ = Survey((*schema_)[target].type);
      DQ_TRY(survey_failure_);
      value = ReadCell(target, cell);
    }
    if (!value.ok()) {
      return FieldError(Reason::kInvalidRecord, rows_->line(),
                        (*schema_)[target].name, MessageOf(value.status()));
    }
    values_[target] = *value;
    return absl::OkStatus();
  }

  absl::Status CheckDoubtfulCell(size_t column, const Field& field) const {
    const text::TextCell& cell = rows_->cells()[column];
    if (cell.kind == text::TextCell::Kind::kRepeated) {
      return field.key_figure
                 ? FieldError(Reason::kInvalidRecord, rows_->line(), field.name,
                              WhyNotRepeated(column, rows_->line(), cell.text))
                 : absl::OkStatus();
    }
    const bool is_number = cell.kind == text::TextCell::Kind::kNumber;
    if (is_number && text::IsNumeric(field.type)) {
      return absl::OkStatus();
    }
    return FieldError(
        Reason::kInvalidRecord, rows_->line(), field.name,
        is_number
            ? fmt::format("cell {} holds the number {}, whose last digits a "
                          "spreadsheet has dropped; enter it as text",
                          CellName(column, rows_->line()), cell.text)
            : WhyUnreadable(column, rows_->line(), cell.text));
  }

  absl::StatusOr<Value> ReadCell(size_t field, const text::TextCell& cell) {
    if (cell.kind == text::TextCell::Kind::kNested) {
      DQ_TRY(text::CheckTakesNested((*schema_)[field]));
    }
    const text::Spelling& spelling =
        cell.kind == text::TextCell::Kind::kNumber ? json_numbers_ : spelling_;
    return spelling.Read((*schema_)[field].type, cell.text, buffers_[field]);
  }

  // Reads the file for what settles the spelling of a value in the current row.
  // Most files never need this, since each of their values has one meaning.
  absl::Status Survey(const FieldType& type) {
    text::Evidence evidence;
    const std::unique_ptr<RowScanner> rows = start_->Clone();
    for (uint64_t seen = 0;; ++seen) {
      // A later number that disagrees is refused when its row is read. Where
      // that would not refuse the file, all its numbers must agree.
      if (!passes_bad_rows_ && text::IsNumeric(type) && seen > records_ &&
          spelling_.SettleNumbers(evidence)) {
        return absl::OkStatus();
      }
      const absl::StatusOr<bool> more = rows->Next();
      if (passes_bad_rows_ && rows->is_misshapen()) {
        continue;
      }
      DQ_TRY(more.status());
      if (!*more) {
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
    surveyed_ = true;
    spelling_.Settle(evidence, rows->favours_points());
    return absl::OkStatus();
  }

  const InputFile file_;
  const SchemaPtr schema_;
  const FileFormat format_;
  const text::ColumnMap map_;
  const text::Spelling json_numbers_ =
      text::Spelling::WithPoints(format_.spelling.time_zone);
  text::Spelling spelling_;
  bool surveyed_ = false;
  absl::Status survey_failure_;
  // NextRow has been called.
  bool passes_bad_rows_ = false;

  // Stays before the first row.
  std::unique_ptr<RowScanner> start_;
  std::unique_ptr<RowScanner> rows_;
  uint64_t records_ = 0;
  size_t records_in_last_batch_ = 0;
  // For each column, what ColumnMap::Find said, or ignored().
  std::vector<size_t> targets_;

  // The current row, by field.
  std::vector<Value> values_;
  std::vector<std::string> buffers_;
  // For each field and the mode, the last row that had a column for it.
  std::vector<uint64_t> given_in_;
  uint64_t row_stamp_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RecordSource>> OpenTextRecords(
    InputFile file, SchemaPtr schema, const FileFormat& format) {
  DQ_ASSIGN(const bool pulled, StartsAsPulled(file, *schema));
  FileFormat chosen =
      pulled && format.if_canonical ? *format.if_canonical : format;
  if (pulled) {
    // What `pull` writes has no totals and no stray quotes.
    chosen.total_rows = chosen.total_rows.value_or(TotalRows::kKeep);
    chosen.quoting = chosen.quoting.value_or(true);
  }
  DQ_ASSIGN(std::optional<InputFile> lines, ConvertToLines(file, chosen));
  auto records = std::make_unique<TextRecords>(std::move(lines ? *lines : file),
                                               std::move(schema), chosen);
  DQ_TRY(records->Open());
  return records;
}

}  // namespace deltaq::files
