#include "files/csv_rows.h"

#include <algorithm>

#include "base/try.h"
#include "files/csv_header.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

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

}  // namespace

CsvRows::CsvRows(LineReader lines, std::shared_ptr<const CsvLayout> layout)
    : lines_(std::move(lines)),
      layout_(std::move(layout)),
      splitter_(layout_->dialect),
      place_(lines_.place()) {}

absl::StatusOr<bool> CsvRows::Next(std::vector<text::TextCell>& cells) {
  for (;;) {
    const LineReader::Place before = lines_.place();
    DQ_ASSIGN(const bool more, lines_.Next());
    if (!more) {
      return false;
    }
    place_ = before;
    if (!IsDecoration(lines_.text())) {
      DQ_TRY(Split(cells));
      if (!IsEmptyRow(cells)) {
        return true;
      }
    }
  }
}

CsvRows CsvRows::Above(LineReader::Place from) const {
  return {LineReader(lines_.file(), place_.offset, from), layout_};
}

// The header comes again on a new page, or where two files were joined.
bool CsvRows::IsDecoration(std::string_view line) const {
  text::Consume(line, text::kByteOrderMark);
  if (line == layout_->header && layout_->columns > 1) {
    return true;
  }
  if (layout_->dialect.framed) {
    return line.find('|') == std::string_view::npos || IsRule(line);
  }
  // Outside a frame, dashes could be values.
  return line.starts_with("--") && layout_->columns > 1 && IsRule(line) &&
         (place_.lines_before == layout_->header_line ||
          line.find(layout_->dialect.separator) == std::string_view::npos);
}

absl::Status CsvRows::Split(std::vector<text::TextCell>& cells) {
  using Outcome = text::CsvSplitter::Outcome;
  const text::CsvDialect& dialect = layout_->dialect;
  const std::string_view first = lines_.text();
  Outcome outcome = splitter_.Start(first, lines_.ending(), cells);
  may_be_merged_ = fits_without_quoting_ = false;
  if (outcome == Outcome::kComplete && cells.size() == layout_->columns) {
    return absl::OkStatus();
  }
  if (dialect.framed) {
    text::SplitUnderHeader(first, layout_->header, cells);
  } else if (dialect.quoting && first.find('"') != std::string_view::npos) {
    fits_without_quoting_ =
        static_cast<size_t>(std::ranges::count(first, dialect.separator)) + 1 ==
        layout_->columns;
  }
  while (outcome == Outcome::kOpenQuote) {
    DQ_ASSIGN(const bool more, lines_.Next());
    if (!more || splitter_.open_bytes() > kMaxLineBytes) {
      return ShapeError(fmt::format(
          "the quote that opens cell {} is not closed{}", cells.size() + 1,
          more ? fmt::format(" within {} MiB", kMaxLineBytes >> 20) : ""));
    }
    outcome = splitter_.Continue(lines_.text(), lines_.ending(), cells);
  }
  if (outcome == Outcome::kTextAfterQuote) {
    return ShapeError(
        fmt::format("cell {} goes on after its closing quote; within quotes, "
                    "a quote is written twice",
                    cells.size() + 1));
  }
  if (outcome == Outcome::kTooManyCells) {
    return lines_.file().ErrorAt(
        line(), fmt::format("the row has over {} cells", text::kMaxColumns),
        Reason::kLimitExceeded);
  }
  may_be_merged_ = lines_.number() > line() && QuotesHideSeparators(cells);
  return absl::OkStatus();
}

// Two rows that stray quotes have merged leave a row's worth of separators in
// one cell. Prose has commas of its own, but seldom a tab.
bool CsvRows::QuotesHideSeparators(
    const std::vector<text::TextCell>& cells) const {
  const char separator = layout_->dialect.separator;
  const size_t enough = separator == '\t' ? 1 : layout_->columns - 1;
  return std::ranges::any_of(cells, [&](const text::TextCell& cell) {
    return cell.text.find_first_of("\r\n") != std::string_view::npos &&
           static_cast<size_t>(std::ranges::count(cell.text, separator)) >=
               enough;
  });
}

absl::Status CsvRows::ShapeError(std::string problem) const {
  if (fits_without_quoting_) {
    problem +=
        ". If the program that wrote the file never quotes a cell, add "
        "--quoting none";
  }
  return lines_.file().ErrorAt(line(), problem);
}

}  // namespace deltaq::files
