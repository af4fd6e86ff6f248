#include <algorithm>
#include <array>

#include "base/try.h"
#include "files/csv_header.h"
#include "files/csv_rows.h"
#include "files/row_scanner.h"
#include "files/total_rows.h"
#include "fmt/format.h"
#include "model/text/sheet_line.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

// Counts rows of one kind, and keeps the first few lines for a message.
class LineTally {
 public:
  void Add(uint64_t first, uint64_t last) {
    if (++count_ <= kShownLines) {
      lines_ += fmt::format("{}{}", count_ > 1 ? ", " : "", first);
      lines_ += last > first ? fmt::format(" to {}", last) : "";
      plural_ = count_ > 1 || last > first;
    }
  }

  uint64_t count() const { return count_; }

  // Reads "line 7" or "lines 7, 9 to 10, 12, 14, 20 and 3 more".
  std::string ToString(std::string_view line_word) const {
    return fmt::format("{}{} {}{}", line_word, plural_ ? "s" : "", lines_,
                       count_ > kShownLines
                           ? fmt::format(" and {} more", count_ - kShownLines)
                           : "");
  }

 private:
  static constexpr uint64_t kShownLines = 5;

  uint64_t count_ = 0;
  std::string lines_;
  bool plural_ = false;
};

class CsvScanner final : public RowScanner {
 public:
  CsvScanner(CsvRows rows, Header header, const FileFormat& format)
      : rows_(std::move(rows)),
        total_rows_(format.total_rows),
        skip_footer_(format.skip_footer),
        quoting_is_stated_(format.quoting.has_value()),
        first_row_(rows_.place()),
        reread_budget_(16 * rows_.lines().file().size() + (64 << 20)) {
    header_ = std::move(header);
    line_ = std::max<uint64_t>(rows_.layout().header_line, 1);
    group_starts_.fill(first_row_);
  }

  std::unique_ptr<RowScanner> Clone() const override {
    return std::make_unique<CsvScanner>(*this);
  }

  absl::StatusOr<bool> Next() override {
    is_misshapen_ = false;
    size_t closed_levels = 0;
    for (;;) {
      DQ_ASSIGN(const bool more, rows_.Next(cells_));
      if (!more) {
        return false;
      }
      line_ = rows_.line();
      DQ_ASSIGN(const bool is_sum, IsTotalByFormula());
      if (is_sum) {
        skipped_totals_.Add(line_, line_);
        closed_levels = std::max<size_t>(closed_levels, 1);
        continue;
      }
      const std::optional<TotalLabel> label = FindTotalLabel(cells_, titles());
      if (!label || total_rows_ == TotalRows::kKeep) {
        break;
      }
      DQ_ASSIGN(const bool total, IsTotal(*label));
      if (!total) {
        break;
      }
      skipped_totals_.Add(line_, line_);
      closed_levels = std::max(closed_levels, LevelOf(*label));
    }
    // Totals in a row, as for several currencies, cover the same records.
    std::fill_n(group_starts_.begin(), closed_levels, rows_.place());
    DQ_TRY(FitToHeader());
    if (rows_.may_be_merged() && !quoting_is_stated_) {
      merged_rows_.Add(line_, lines().number());
    }
    return true;
  }

  std::string RowText() const override {
    if (lines().number() == line_ && !lines().file().is_sheet()) {
      return std::string(lines().text());
    }
    std::string row;
    for (const text::TextCell& cell : cells_) {
      row.append(&cell == cells_.data() ? 0 : 1, dialect().separator);
      row.append(cell.text);
    }
    return row;
  }

  const LineReader& lines() const override { return rows_.lines(); }
  bool has_header() const override { return true; }

  bool favours_points() const override {
    return dialect().separator == ',' && titles().size() > 1;
  }

  uint64_t skipped_rows() const override { return skipped_totals_.count(); }

  std::vector<std::string> Warnings() const override {
    std::vector<std::string> warnings;
    const auto warn = [&](const LineTally& tally, std::string_view what) {
      if (tally.count() > 0) {
        warnings.push_back(fmt::format(
            "{}, {}: {}", lines().file().name(),
            tally.ToString(lines().file().origin().line_word), what));
      }
    };
    warn(skipped_totals_,
         fmt::format("skipped {} total row{}", skipped_totals_.count(),
                     skipped_totals_.count() == 1 ? "" : "s"));
    warn(kept_asterisks_,
         "a row that starts with * was read as a record, since it is not the "
         "sum of the rows above it; --total-rows skip or --total-rows keep "
         "settles that");
    warn(merged_rows_,
         "quotes join these lines into one record, although they look like "
         "several. If the quotes are part of the text, use --quoting none; if "
         "not, --quoting double");
    return warnings;
  }

 private:
  static constexpr size_t kLevels = 10;

  static size_t LevelOf(const TotalLabel& label) {
    return std::min(label.level, kLevels);
  }

  const text::CsvDialect& dialect() const { return rows_.layout().dialect; }

  // Returns whether to skip the current row, or an error where only the user
  // can tell.
  absl::StatusOr<bool> IsTotal(const TotalLabel& label) {
    if (total_rows_ == TotalRows::kSkip &&
        label.kind != TotalLabel::Kind::kPhrase) {
      return true;
    }
    return label.kind == TotalLabel::Kind::kAsterisks ? IsListTotal(label)
                                                      : IsNamedTotal(label);
  }

  absl::StatusOr<bool> IsTotalByFormula() const {
    const text::SheetSum sum = dialect().sheet_columns > 0
                                   ? text::SumOfSheetLine(lines().text())
                                   : text::SheetSum::kNone;
    if (sum == text::SheetSum::kBesideValues && !total_rows_) {
      return UndecidedTotal(
          "has values like a record, and a formula that adds up other "
          "rows");
    }
    return sum != text::SheetSum::kNone && total_rows_ != TotalRows::kKeep;
  }

  absl::StatusOr<bool> IsListTotal(const TotalLabel& label) {
    DQ_ASSIGN(const SumCheck check, CheckSum(label));
    // SAP writes its lists with a frame or with tabs. In other files, * is more
    // often a wildcard, and 1, 2, 3 a coincidence.
    const bool list = dialect().framed || dialect().separator == '\t';
    const bool marker_column = titles()[label.column].empty();
    if (check.is_sum()) {
      if (marker_column || check.has_gap() || (list && check.rows() > 1)) {
        return true;
      }
      return UndecidedTotal(
          "starts with * and equals the sum of the rows above");
    }
    if (dialect().framed || marker_column ||
        (list && check.has_gap() && check.has_number())) {
      return UndecidedTotal(
          "starts with * like a list's total, but is not the sum of the rows "
          "above");
    }
    kept_asterisks_.Add(line_, line_);
    return false;
  }

  absl::StatusOr<bool> IsNamedTotal(const TotalLabel& label) {
    if (lines().at_end() && skip_footer_ == 0U && !total_rows_) {
      return false;
    }
    if (lines().at_end() && !skip_footer_ &&
        label.kind == TotalLabel::Kind::kWord &&
        OnlyNumbersFollow(label, cells_)) {
      return RowError(
          "the last row looks like a total; drop it with --skip-footer 1, or "
          "keep it with --skip-footer 0");
    }
    DQ_ASSIGN(const SumCheck check, CheckSum(label));
    if (!check.is_sum() || (check.rows() == 1 && !check.has_gap())) {
      return false;
    }
    if (total_rows_ == TotalRows::kSkip) {
      return true;
    }
    return UndecidedTotal(
        "is named like a total, and is the sum of rows above");
  }

  absl::Status UndecidedTotal(std::string_view finding) const {
    return RowError(
        fmt::format("the row {}; if such rows are totals, add --total-rows "
                    "skip, and if they are records, --total-rows keep",
                    finding));
  }

  // Tries the rows of the label's group, and then all rows. Reading them again
  // costs nothing in the many files that have no totals.
  absl::StatusOr<SumCheck> CheckSum(const TotalLabel& label) {
    const LineReader::Place group = group_starts_[LevelOf(label) - 1];
    DQ_ASSIGN(SumCheck check, SumFrom(group, label));
    if (check.is_sum() || group.offset == first_row_.offset) {
      return check;
    }
    return SumFrom(first_row_, label);
  }

  absl::StatusOr<SumCheck> SumFrom(LineReader::Place from,
                                   const TotalLabel& label) {
    SumCheck check(label, cells_);
    const uint64_t bytes = rows_.place().offset - from.offset;
    if (bytes > reread_budget_) {
      return check;
    }
    reread_budget_ -= bytes;
    CsvRows above = rows_.Above(from);
    std::vector<text::TextCell> row;
    for (;;) {
      DQ_ASSIGN(const bool more, above.Next(row));
      if (!more) {
        return check;
      }
      if (!FindTotalLabel(row, titles())) {
        check.Add(row);
      }
    }
  }

  // Some programs leave out the separators after a row's last value. Only where
  // no row above has a later value can that be told from a lost cell.
  bool StopsAtLastValue() const {
    return used_width_ > 0 && cells_.size() >= used_width_ &&
           cells_.size() < width_ && !IsBlankCell(cells_.back()) &&
           !lines().ending().empty();
  }

  // Either the header or the rows may end in spare separators, but all rows
  // alike: one that is wider than the others has a separator in a value.
  absl::Status FitToHeader() {
    const std::vector<std::string>& names = titles();
    const bool is_first = width_ == 0;
    if (is_first) {
      const size_t common = std::min(cells_.size(), names.size());
      const bool spare =
          std::all_of(names.begin() + common, names.end(),
                      [](const std::string& title) { return title.empty(); });
      width_ = spare ? cells_.size() : names.size();
    }
    const bool overflows =
        cells_.size() > names.size() &&
        !std::all_of(cells_.begin() + names.size(), cells_.end(), IsBlankCell);
    if ((cells_.size() == width_ || StopsAtLastValue()) && !overflows) {
      for (size_t i = used_width_; i < cells_.size(); ++i) {
        used_width_ = IsBlankCell(cells_[i]) ? used_width_ : i + 1;
      }
      cells_.resize(names.size(), {{}, text::TextCell::Kind::kBare});
      return absl::OkStatus();
    }
    absl::Status error = WidthError(overflows || width_ == names.size());
    is_misshapen_ = true;
    // For whoever reads on, this row sets no width, and may have had a value in
    // any column.
    width_ = is_first ? 0 : width_;
    used_width_ = std::max(used_width_, std::min(cells_.size(), names.size()));
    return error;
  }

  absl::Status WidthError(bool against_header) const {
    const size_t expected = against_header ? titles().size() : width_;
    const std::string_view header =
        rows_.layout().header_line > 0 ? "the header" : "--columns";
    std::string_view advice = "if it starts a footer, use --skip-footer";
    if (lines().file().is_sheet()) {
      return rows_.ShapeError(
          fmt::format("the row has a value beyond the {} columns of --columns",
                      titles().size()));
    }
    if (cells_.size() > expected) {
      advice = dialect().framed || !dialect().quoting
                   ? "a value holds the separator, so export the file with "
                     "another one"
                   : "a value that holds the separator needs quotes";
    }
    return rows_.ShapeError(fmt::format(
        "the row has {} cell{} where {} has {}; {}", cells_.size(),
        cells_.size() == 1 ? "" : "s",
        against_header ? header : "the first row", expected, advice));
  }

  CsvRows rows_;
  std::optional<TotalRows> total_rows_;
  std::optional<uint32_t> skip_footer_;
  bool quoting_is_stated_;

  // The number of cells in the first row. Zero before it.
  size_t width_ = 0;
  // The number of cells up to the last column that has had a value.
  size_t used_width_ = 0;

  LineReader::Place first_row_;
  // For each level, the first row that its next total covers.
  std::array<LineReader::Place, kLevels> group_starts_;
  // The bytes that may still be read again. It keeps a file in which many
  // records have a label from taking quadratic time.
  uint64_t reread_budget_;

  LineTally skipped_totals_;
  LineTally kept_asterisks_;
  LineTally merged_rows_;
};

// Reads up to the header's line, and leaves `lines` there.
absl::StatusOr<Header> ReadHeader(LineReader& lines, const CsvHeader& found) {
  text::CsvSplitter splitter(found.dialect);
  std::vector<text::TextCell> cells;
  std::vector<TitleRow> rows;
  while (lines.number() < found.line) {
    DQ_TRY(lines.Next().status());
    if (splitter.Start(lines.text(), {}, cells) ==
        text::CsvSplitter::Outcome::kComplete) {
      TitleRow& row = rows.emplace_back(TitleRow{lines.number()});
      for (const text::TextCell& cell : cells) {
        row.cells.push_back(TitleIn(cell));
      }
    }
  }
  Header header{.written = std::move(rows.back().cells)};
  header.titles = DistinctTitles(header.written);
  rows.pop_back();
  std::erase_if(rows, [&](const TitleRow& row) {
    return row.cells.size() != header.titles.size();
  });
  header.rows_above = std::move(rows);
  return header;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RowScanner>> ScanCsv(
    LineReader lines, const FileFormat& format, const WantedTitles& wanted) {
  DQ_ASSIGN(const CsvHeader found, FindCsvHeader(lines, format, wanted));
  CsvLayout layout{.dialect = found.dialect, .header_line = found.line};
  Header header{.titles = format.columns, .written = format.columns};
  if (found.line > 0) {
    DQ_ASSIGN(header, ReadHeader(lines, found));
    layout.header = lines.text();
  }
  layout.columns = header.titles.size();
  return std::make_unique<CsvScanner>(
      CsvRows(std::move(lines), std::make_shared<CsvLayout>(std::move(layout))),
      std::move(header), format);
}

}  // namespace deltaq::files
