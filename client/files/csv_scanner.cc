#include <algorithm>

#include "base/try.h"
#include "client/files/csv_header.h"
#include "client/files/row_scanner.h"
#include "fmt/format.h"
#include "model/text/csv_splitter.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

bool IsBlankCell(const text::TextCell& cell) {
  return text::Trim(cell.text).empty();
}

// Quotes make a value of an empty cell, unless every cell has them.
bool IsEmptyRow(const std::vector<text::TextCell>& cells) {
  const auto quoted = [](const text::TextCell& cell) {
    return cell.kind == text::TextCell::Kind::kQuoted;
  };
  const auto quoted_empty = [&](const text::TextCell& cell) {
    return quoted(cell) && cell.text.empty();
  };
  return std::ranges::all_of(cells, IsBlankCell) &&
         (std::ranges::none_of(cells, quoted) ||
          (cells.size() > 1 && std::ranges::all_of(cells, quoted_empty)));
}

// SAP's lists start their totals and subtotals with asterisks.
bool IsListTotal(std::string_view first_cell) {
  const size_t end = first_cell.find_first_not_of('*');
  return first_cell.starts_with('*') &&
         (end == std::string_view::npos || first_cell[end] == ' ');
}

class CsvScanner final : public RowScanner {
 public:
  CsvScanner(LineReader lines, text::CsvDialect dialect)
      : RowScanner(std::move(lines)), splitter_(dialect) {}

  absl::Status ReadHeader(uint64_t header_line) {
    while (lines_.number() < header_line) {
      DQ_TRY(lines_.Next().status());
      if (splitter_.Start(lines_.text(), {}, cells_) ==
          text::CsvSplitter::Outcome::kComplete) {
        TitleRow& row = title_rows_.emplace_back(TitleRow{lines_.number()});
        for (const text::TextCell& cell : cells_) {
          row.cells.emplace_back(text::Trim(cell.text));
        }
      }
    }
    line_ = header_line_ = header_line;
    header_ = lines_.text();
    titles_ = std::move(title_rows_.back().cells);
    title_rows_.pop_back();
    std::erase_if(title_rows_, [&](const TitleRow& row) {
      return row.cells.size() != titles_.size();
    });
    return absl::OkStatus();
  }

  std::unique_ptr<RowScanner> Clone() const override {
    return std::make_unique<CsvScanner>(*this);
  }

  absl::StatusOr<bool> Next() override {
    for (;;) {
      DQ_ASSIGN(const bool more, lines_.Next());
      if (!more) {
        return false;
      }
      line_ = lines_.number();
      if (IsDecoration(lines_.text())) {
        continue;
      }
      DQ_TRY(Split());
      if (!IsEmptyRow(cells_) && !(framed() && IsListTotal(cells_[0].text))) {
        DQ_TRY(FitToHeader());
        return true;
      }
    }
  }

  bool has_header() const override { return true; }

  bool favours_points() const override {
    return splitter_.dialect().separator == ',' && titles_.size() > 1;
  }

 private:
  bool framed() const { return splitter_.dialect().framed; }

  // Rules, page titles, and the header again on a new page or where two files
  // were joined.
  bool IsDecoration(std::string_view text) const {
    text::Consume(text, text::kByteOrderMark);
    if (text == header_ && titles_.size() > 1) {
      return true;
    }
    if (framed()) {
      return text.find('|') == std::string_view::npos || IsRule(text);
    }
    // Elsewhere, dashes could be values.
    return text.starts_with("--") && titles_.size() > 1 && IsRule(text) &&
           (line_ == header_line_ + 1 ||
            text.find(splitter_.dialect().separator) == std::string_view::npos);
  }

  absl::Status Split() {
    using Outcome = text::CsvSplitter::Outcome;
    Outcome outcome = splitter_.Start(lines_.text(), lines_.ending(), cells_);
    while (outcome == Outcome::kOpenQuote) {
      DQ_ASSIGN(const bool more, lines_.Next());
      if (!more || splitter_.open_bytes() > kMaxLineBytes) {
        return RowError(fmt::format(
            "the quote that opens cell {} is not closed{}", cells_.size() + 1,
            more ? fmt::format(" within {} MiB", kMaxLineBytes >> 20) : ""));
      }
      outcome = splitter_.Continue(lines_.text(), lines_.ending(), cells_);
    }
    if (outcome == Outcome::kTextAfterQuote) {
      return RowError(
          fmt::format("cell {} goes on after its closing quote; within quotes, "
                      "a quote is written twice",
                      cells_.size() + 1));
    }
    if (outcome == Outcome::kTooManyCells) {
      return RowError(
          fmt::format("the row has over {} cells", text::kMaxColumns),
          Reason::kLimitExceeded);
    }
    return absl::OkStatus();
  }

  // Some programs leave out the separators after a row's last value. Only where
  // no row above has a later value can that be told from a lost cell.
  bool StopsAtLastValue() const {
    return used_width_ > 0 && cells_.size() >= used_width_ &&
           cells_.size() < width_ && !IsBlankCell(cells_.back()) &&
           !lines_.ending().empty();
  }

  // Either the header or the rows may end in spare separators, but all rows
  // alike: one that is wider than the others has a separator in a value.
  absl::Status FitToHeader() {
    if (width_ == 0) {
      const size_t common = std::min(cells_.size(), titles_.size());
      const bool spare =
          std::all_of(titles_.begin() + common, titles_.end(),
                      [](const std::string& title) { return title.empty(); });
      width_ = spare ? cells_.size() : titles_.size();
    }
    const bool overflows = cells_.size() > titles_.size() &&
                           !std::all_of(cells_.begin() + titles_.size(),
                                        cells_.end(), IsBlankCell);
    if ((cells_.size() == width_ || StopsAtLastValue()) && !overflows) {
      for (size_t i = used_width_; i < cells_.size(); ++i) {
        used_width_ = IsBlankCell(cells_[i]) ? used_width_ : i + 1;
      }
      cells_.resize(titles_.size(), {{}, text::TextCell::Kind::kBare});
      return absl::OkStatus();
    }
    const bool like_header = overflows || width_ == titles_.size();
    const size_t expected = like_header ? titles_.size() : width_;
    return RowError(
        fmt::format("the row has {} cell{} where the {} has {}; {}",
                    cells_.size(), cells_.size() == 1 ? "" : "s",
                    like_header ? "header" : "first row", expected,
                    cells_.size() > expected
                        ? "a value that holds the separator needs quotes"
                        : "if it starts a footer, use --skip-footer"));
  }

  text::CsvSplitter splitter_;
  std::string header_;
  uint64_t header_line_ = 0;
  // Of the first row. Zero before it.
  size_t width_ = 0;
  // Up to the last column that has had a value.
  size_t used_width_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowScanner>> ScanCsv(
    LineReader lines, std::optional<char> separator,
    const WantedTitles& wanted) {
  DQ_ASSIGN(const CsvHeader header, FindCsvHeader(lines, separator, wanted));
  auto scanner = std::make_unique<CsvScanner>(std::move(lines), header.dialect);
  DQ_TRY(scanner->ReadHeader(header.line));
  return scanner;
}

}  // namespace deltaq::files
