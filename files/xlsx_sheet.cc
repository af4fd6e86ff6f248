#include "files/xlsx_sheet.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/try.h"
#include "files/xlsx_workbook.h"
#include "fmt/format.h"
#include "model/text/sheet_line.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

using SheetCellKind = text::TextCell::Kind;

// LibreOffice's largest sheet. Excel's has a sixteenth of that.
constexpr uint32_t kMaxSheetRows = 1 << 24;
constexpr size_t kMaxMerges = 1'000'000;
constexpr std::string_view kMergedPrefix = "merged ";

struct CellPlace {
  uint32_t column;
  uint32_t row;
};

// Takes a reference such as C7 or $C$7 from the front of `text`.
std::optional<CellPlace> ConsumeCellName(std::string_view& text) {
  text::Consume(text, "$");
  uint32_t column = 0;
  while (!text.empty() && absl::ascii_isupper(text[0]) &&
         column <= text::kMaxColumns) {
    column = column * 26 + (text[0] - 'A' + 1);
    text.remove_prefix(1);
  }
  text::Consume(text, "$");
  const auto row = text::ToInteger<uint32_t>(text::ConsumeDigits(text));
  if (column == 0 || column > text::kMaxColumns || !row) {
    return std::nullopt;
  }
  return CellPlace{column - 1, *row};
}

struct CellRange {
  CellPlace first;
  CellPlace last;
};

std::optional<CellRange> ConsumeCellRange(std::string_view& text) {
  const std::optional<CellPlace> first = ConsumeCellName(text);
  const std::optional<CellPlace> last =
      text::Consume(text, ":") ? ConsumeCellName(text) : std::nullopt;
  return first && last ? std::optional(CellRange{*first, *last}) : std::nullopt;
}

// Takes a column of a table, as in Sales[AMOUNT], from the front of `formula`.
bool ConsumeTableColumn(std::string_view& formula) {
  const size_t open = formula.find_first_of("[(),+-*/!");
  const size_t close = formula.find(']');
  if (open == std::string_view::npos || formula[open] != '[' ||
      close == std::string_view::npos ||
      formula.substr(open + 1, close - open).find_first_of("[#@") !=
          std::string_view::npos) {
    return false;
  }
  formula.remove_prefix(close + 1);
  return true;
}

// Whether the formula adds up several other cells of its own column, and uses
// no further cell: SUM(B2:B9), ROUND(SUM(B4,B7),2), B2+B3 or
// SUM(Sales[AMOUNT]).
bool AddsUpOwnColumn(std::string_view formula, CellPlace place) {
  int cells = 0;
  while (!formula.empty()) {
    std::string_view rest = formula;
    if (text::Consume(formula, "SUM(") || text::Consume(formula, "SUBTOTAL(")) {
      ++cells;
    } else if (const std::optional<CellPlace> cell = ConsumeCellName(rest)) {
      if (cell->column != place.column || cell->row == place.row) {
        return false;
      }
      ++cells;
      formula = rest;
    } else if (std::string_view("+,:() .0123456789").find(formula[0]) !=
               std::string_view::npos) {
      formula.remove_prefix(1);
    } else if (!text::Consume(formula, "ROUND(")) {
      if (!ConsumeTableColumn(formula)) {
        return false;
      }
      ++cells;
    }
  }
  return cells > 1;
}

// Turns the XML of a sheet into lines, one row at a time.
class SheetConverter {
 public:
  // `merges` are the ranges that span several rows, by their first row.
  SheetConverter(const Workbook& book, const FileFormat& format,
                 std::string name, Expansion lines,
                 std::span<const CellRange> merges)
      : book_(book),
        round_as_shown_(format.round_as_shown),
        name_(std::move(name)),
        lines_(std::move(lines)),
        coming_merges_(merges) {}

  absl::Status Take(const XmlTag& tag) {
    if (tag.name == "sheetData") {
      in_data_ = tag.Opens("sheetData");
    } else if (!in_data_) {
      return tag.Opens("mergeCell") ? NoteMerge(tag["ref"]) : absl::OkStatus();
    } else if (tag.name == "c") {
      return tag.Opens("c") ? StartCell(tag) : EndCell();
    } else if (tag.Closes("v")) {
      value_ = tag.text;
    } else if (tag.name == "row") {
      return tag.Opens("row") ? StartRow(tag["r"]) : EndRow();
    } else if (tag.Closes("f")) {
      formula_ = tag.text;
    } else if (!inline_text_.Take(tag)) {
      return TooLong();
    }
    return absl::OkStatus();
  }

  // The ranges that span several rows. The XML lists them after the rows.
  std::vector<CellRange>& merges() { return merges_; }

  absl::StatusOr<InputFile> Finish() && {
    if (columns_ == 0) {
      return Error(Reason::kInvalidRecord, name_ + " is empty");
    }
    DQ_TRY(lines_.Append("\n"));
    DQ_ASSIGN(InputFile file, std::move(lines_).Finish());
    InputFile::Origin origin{.line_word = "row", .sheet_columns = columns_};
    if (rounded_cells_ > 0 && !round_as_shown_) {
      origin.warnings.push_back(fmt::format(
          "{}: {} fewer places than stored, and {} read as shown, such as {}. "
          "--cell-values stored keeps all places, and --cell-values shown "
          "silences this",
          name_,
          rounded_cells_ == 1 ? "1 cell shows"
                              : fmt::format("{} cells show", rounded_cells_),
          rounded_cells_ == 1 ? "was" : "were", first_rounded_));
    }
    file.set_origin(std::move(origin));
    return file;
  }

 private:
  struct MergedValue {
    uint32_t last_row;
    SpelledCell cell;
  };

  absl::Status Damage(std::string_view problem) const {
    return DamageError(name_, fmt::format("in row {}, {}", row_, problem));
  }

  absl::Status TooLong() const {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("{}, row {}: the row has too much text", name_, row_));
  }

  absl::Status NoteMerge(std::string_view reference) {
    const std::optional<CellRange> range = ConsumeCellRange(reference);
    if (range && range->last.row > range->first.row) {
      merges_.push_back(*range);
    }
    return merges_.size() <= kMaxMerges
               ? absl::OkStatus()
               : Error(Reason::kLimitExceeded,
                       fmt::format("{} has over {} merged cells", name_,
                                   kMaxMerges));
  }

  absl::Status StartRow(std::string_view number) {
    const uint32_t row = number.empty()
                             ? row_ + 1
                             : text::ToInteger<uint32_t>(number).value_or(0);
    if (row <= row_ || row > kMaxSheetRows) {
      return Damage(
          fmt::format("the next row has the number {}", text::Excerpt(number)));
    }
    row_ = row;
    in_row_ = true;
    next_column_ = 0;
    cells_.clear();
    row_bytes_ = 0;
    has_sum_ = has_entered_number_ = false;
    entered_cells_ = 0;
    return absl::OkStatus();
  }

  absl::Status StartCell(const XmlTag& tag) {
    std::string_view name = tag["r"];
    const std::optional<CellPlace> place =
        name.empty() ? CellPlace{next_column_, row_} : ConsumeCellName(name);
    if (!in_row_ || !place || place->row != row_ ||
        place->column < next_column_ || place->column >= text::kMaxColumns) {
      return Damage(
          fmt::format("the cell {} is out of place", text::Excerpt(tag["r"])));
    }
    column_ = place->column;
    next_column_ = column_ + 1;
    type_ = tag["t"];
    const std::string_view style = tag["s"];
    style_ =
        style.empty() ? 0 : text::ToInteger<size_t>(style).value_or(SIZE_MAX);
    value_.reset();
    formula_.reset();
    inline_text_.Clear();
    return absl::OkStatus();
  }

  bool LacksResult() const {
    return !value_ || (value_->empty() && type_ != "str") ||
           (book_.awaits_calculation && *value_ == "0" && type_ != "s" &&
            type_ != "b");
  }

  absl::StatusOr<SpelledCell> ReadCell() {
    SpelledCell cell;
    if (type_ == "inlineStr" && !value_) {
      cell.text = inline_text_.text();
    } else if (formula_ && LacksResult()) {
      cell = {SheetCellKind::kUnreadable, "=" + *formula_};
    } else if (!value_ || value_->empty()) {
      return cell;
    } else if (type_.empty() || type_ == "n") {
      return ReadNumber(*value_);
    } else if (type_ == "s") {
      const auto index = text::ToInteger<uint64_t>(*value_);
      if (!index || *index >= book_.strings.size()) {
        return BadValue(*value_);
      }
      DQ_TRY(book_.strings.Get(*index, cell.text));
    } else if (type_ == "str" || type_ == "d" || type_ == "inlineStr") {
      AppendUnescaped(*value_, cell.text);
    } else if (type_ == "b" &&
               text::IsOneOf(*value_, {"0", "1", "false", "true"})) {
      cell.text = text::IsOneOf(*value_, {"1", "true"}) ? "true" : "false";
    } else if (type_ == "e") {
      cell = {SheetCellKind::kUnreadable, *value_};
    } else {
      return BadValue(*value_);
    }
    return cell;
  }

  absl::StatusOr<SpelledCell> ReadNumber(std::string_view stored) {
    if (style_ >= book_.formats.size()) {
      return Damage(fmt::format("cell {} has a style that is not defined",
                                CellName(column_, row_)));
    }
    std::optional<SpelledCell> cell = SpellNumber(
        {text::Trim(stored), formula_.has_value()}, book_.formats[style_],
        book_.dates, round_as_shown_.value_or(true));
    if (!cell) {
      return BadValue(stored);
    }
    if (cell->is_rounded && rounded_cells_++ == 0) {
      first_rounded_ = fmt::format("{} for {} in {}", cell->text, stored,
                                   CellName(column_, row_));
    }
    return *std::move(cell);
  }

  absl::Status BadValue(std::string_view value) const {
    return Damage(fmt::format("{} is no value for the type of cell {}",
                              text::Excerpt(value), CellName(column_, row_)));
  }

  absl::Status EndCell() {
    has_sum_ |= formula_ && AddsUpOwnColumn(*formula_, {column_, row_});
    DQ_ASSIGN(SpelledCell cell, ReadCell());
    if (cell.text.empty()) {
      return absl::OkStatus();
    }
    if (!formula_) {
      ++entered_cells_;
      has_entered_number_ |= type_.empty() || type_ == "n";
    }
    return Put(column_, std::move(cell));
  }

  // Beside its formulas, a row of totals has at most a label and a unit. A row
  // with more may be a record next to a summary.
  text::SheetSum SumOfRow() const {
    if (!has_sum_) {
      return text::SheetSum::kNone;
    }
    return has_entered_number_ || entered_cells_ > 2
               ? text::SheetSum::kBesideValues
               : text::SheetSum::kWholeRow;
  }

  absl::Status Put(size_t column, SpelledCell cell) {
    row_bytes_ += cell.text.size();
    cells_.resize(std::max(cells_.size(), column + 1));
    cells_[column] = std::move(cell);
    return row_bytes_ > kMaxLineBytes / 4 ? TooLong() : absl::OkStatus();
  }

  // A merged cell shows its value in each of its rows. A number may be an
  // amount that counts only once, so it is not repeated.
  absl::Status FillMergedCells() {
    std::erase_if(merged_values_, [&](const auto& each) {
      return each.second.last_row < row_;
    });
    for (const auto& [column, merged] : merged_values_) {
      DQ_TRY(Put(column, merged.cell));
    }
    for (; !coming_merges_.empty() && coming_merges_[0].first.row <= row_;
         coming_merges_ = coming_merges_.subspan(1)) {
      const auto [first, last] = coming_merges_[0];
      if (first.row == row_ && first.column < cells_.size()) {
        SpelledCell cell = cells_[first.column];
        if (cell.kind == SheetCellKind::kNumber) {
          cell = {SheetCellKind::kUnreadable,
                  std::string(kMergedPrefix) + cell.text};
        } else if (cell.kind == SheetCellKind::kBare) {
          cell.kind = SheetCellKind::kRepeated;
        }
        merged_values_[first.column] = {last.row, std::move(cell)};
      }
    }
    return absl::OkStatus();
  }

  absl::Status EndRow() {
    const bool has_value = std::ranges::any_of(cells_, [](const auto& cell) {
      return !text::Trim(cell.text).empty();
    });
    if (!std::exchange(in_row_, false) || !has_value) {
      return absl::OkStatus();
    }
    DQ_TRY(FillMergedCells());
    columns_ = std::max(columns_, cells_.size());
    views_.clear();
    for (const SpelledCell& cell : cells_) {
      views_.push_back({cell.text, cell.kind});
    }
    line_.assign(row_ - std::exchange(last_written_row_, row_), '\n');
    text::AppendSheetLine(views_, SumOfRow(), line_);
    return lines_.Append(line_);
  }

  const Workbook& book_;
  const std::optional<bool> round_as_shown_;
  const std::string name_;

  Expansion lines_;
  uint32_t last_written_row_ = 1;
  size_t columns_ = 0;
  uint64_t rounded_cells_ = 0;
  std::string first_rounded_;

  std::vector<CellRange> merges_;
  std::span<const CellRange> coming_merges_;
  // By column.
  std::map<size_t, MergedValue> merged_values_;

  // The current row.
  bool in_data_ = false;
  bool in_row_ = false;
  uint32_t row_ = 0;
  uint32_t next_column_ = 0;
  std::vector<SpelledCell> cells_;
  size_t row_bytes_ = 0;
  bool has_sum_ = false;
  // These describe its cells that have no formula.
  size_t entered_cells_ = 0;
  bool has_entered_number_ = false;
  std::vector<text::TextCell> views_;
  std::string line_;

  // The current cell.
  uint32_t column_ = 0;
  std::string type_;
  size_t style_ = 0;
  std::optional<std::string> value_;
  std::optional<std::string> formula_;
  RichText inline_text_;
};

}  // namespace

absl::StatusOr<InputFile> ReadSheet(const InputFile& file,
                                    const FileFormat& format,
                                    const ExpansionLimit& limit) {
  DQ_ASSIGN(const Workbook book, Workbook::Open(file, format.sheet, limit));
  const std::string name =
      fmt::format("{}, sheet {}", file.name(), text::Excerpt(book.sheet_name));
  // A sheet with cells that are merged across rows is read twice.
  for (std::vector<CellRange> merges;;) {
    DQ_ASSIGN(Expansion lines, Expansion::Start(name, limit));
    SheetConverter sheet(book, format, name, std::move(lines), merges);
    ZipReader zip(file, limit);
    DQ_TRY(zip.Find(book.sheet_path));
    DQ_TRY(ReadXml(zip, [&](const XmlTag& tag) { return sheet.Take(tag); }));
    if (sheet.merges().empty() || !merges.empty()) {
      return std::move(sheet).Finish();
    }
    merges = std::move(sheet.merges());
    std::ranges::sort(merges, {},
                      [](const CellRange& range) { return range.first.row; });
  }
}

std::string CellName(size_t column, uint64_t row) {
  std::string name = std::to_string(row);
  for (++column; column > 0; column = (column - 1) / 26) {
    name.insert(0, 1, static_cast<char>('A' + (column - 1) % 26));
  }
  return name;
}

std::string WhyNotRepeated(size_t column, uint64_t row,
                           std::string_view amount) {
  return fmt::format(
      "cell {} is merged with the number {} above it, which may count once or "
      "in "
      "each row; unmerge the cells",
      CellName(column, row), amount);
}

std::string WhyUnreadable(size_t column, uint64_t row, std::string_view text) {
  const std::string cell = "cell " + CellName(column, row);
  if (text.starts_with('=')) {
    return cell +
           " has a formula whose result was not saved; open the workbook in a "
           "spreadsheet program, recalculate it and save it";
  }
  if (text::Consume(text, kMergedPrefix)) {
    return WhyNotRepeated(column, row, text);
  }
  if (text::Consume(text, "day ")) {
    return fmt::format("{} is formatted as a date or a time, but {} is none",
                       cell, text::Excerpt(text));
  }
  return fmt::format("{} holds the error {}", cell, text::Excerpt(text));
}

}  // namespace deltaq::files
