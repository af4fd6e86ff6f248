#include "files/csv_header.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_replace.h"
#include "base/try.h"
#include "fmt/format.h"
#include "model/text/sheet_line.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr uint64_t kHeaderSearchLines = 100;
constexpr const char* kSeparators = ",;\t|";

// One line, cut at one separator.
struct HeaderCandidate {
  CsvHeader header;
  size_t width = 0;
  size_t filled = 0;
  size_t matched = 0;
};

text::CsvDialect DialectOf(std::string_view line, char separator) {
  const std::string_view trimmed = text::Trim(line);
  text::CsvDialect dialect{.separator = separator};
  dialect.framed = separator == '|' && trimmed.size() > 1 &&
                   trimmed.front() == '|' && trimmed.back() == '|';
  size_t at = line.find(separator);
  dialect.spaced = !dialect.framed && at != std::string_view::npos &&
                   trimmed.size() == line.size();
  for (; dialect.spaced && at != std::string_view::npos;
       at = line.find(separator, at + 1)) {
    const std::string_view next = line.substr(at + 1, 2);
    dialect.spaced = next.starts_with(' ') && next != "  " &&
                     !line.substr(0, at).ends_with(' ');
  }
  return dialect;
}

text::CsvDialect SheetDialect(const InputFile& sheet,
                              const FileFormat& format) {
  return {.separator = text::kSheetSeparator,
          .quoting = false,
          .sheet_columns =
              std::max(sheet.origin().sheet_columns, format.columns.size())};
}

std::string SeparatorsToTry(const InputFile& file, const FileFormat& format) {
  if (file.is_sheet()) {
    return {text::kSheetSeparator};
  }
  return format.separator ? std::string(1, *format.separator) : kSeparators;
}

std::optional<HeaderCandidate> TryAsHeader(const LineReader& lines,
                                           char separator,
                                           const FileFormat& format,
                                           const WantedTitles& wanted) {
  text::CsvDialect dialect = DialectOf(lines.text(), separator);
  dialect.quoting = format.quoting.value_or(true);
  if (lines.file().is_sheet()) {
    dialect = SheetDialect(lines.file(), format);
  }
  text::CsvSplitter splitter(dialect);
  std::vector<text::TextCell> cells;
  if (splitter.Start(lines.text(), {}, cells) !=
      text::CsvSplitter::Outcome::kComplete) {
    return std::nullopt;
  }
  std::set<std::string> titles;
  HeaderCandidate candidate{{lines.number(), dialect}, cells.size()};
  for (const text::TextCell& cell : cells) {
    candidate.filled += text::Trim(cell.text).empty() ? 0 : 1;
    titles.insert(text::Fold(TitleIn(cell)));
  }
  // Lists and data frames leave the title of their first column out.
  if (cells.size() > 1 && candidate.filled + 1 == cells.size() &&
      IsBlankCell(cells[0])) {
    ++candidate.filled;
  }
  candidate.matched = std::ranges::count_if(wanted.columns, [&](auto& names) {
    return std::ranges::any_of(
        names, [&](const std::string& name) { return titles.contains(name); });
  });
  return candidate.filled > 0 ? std::optional(candidate) : std::nullopt;
}

// A list's row that lines up with `frame`, the framed line above it, has that
// line's width, whatever pipes its values hold. Any other starts a new frame.
void AlignWithFrame(std::string_view line, std::string& frame,
                    HeaderCandidate& candidate) {
  std::vector<text::TextCell> cells;
  text::SplitUnderHeader(line, frame, cells);
  if (cells.size() > 1) {
    candidate.width = cells.size();
    candidate.filled = std::min(candidate.filled, cells.size());
  } else {
    frame = line;
  }
}

// The fullest of the lines whose separator and width are the most common.
CsvHeader GuessHeader(const std::vector<HeaderCandidate>& candidates) {
  std::map<std::pair<char, size_t>, size_t> shapes;
  const auto count_of = [&](const HeaderCandidate& each) -> size_t& {
    return shapes[{each.header.dialect.separator, each.width}];
  };
  for (const HeaderCandidate& each : candidates) {
    count_of(each) += each.width > 1 ? 1 : 0;
  }
  return std::ranges::max(candidates, {},
                          [&](const HeaderCandidate& each) {
                            // Wide rows outweigh a block of "name;value" lines.
                            return std::pair(count_of(each) * each.width,
                                             each.filled);
                          })
      .header;
}

absl::Status NoHeaderError(const InputFile& file, const WantedTitles& wanted) {
  std::string example;
  if (!wanted.columns.empty()) {
    example = fmt::format(" such as {}", wanted.columns[0][0]);
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format(
          "{} has no header: none of its first {} {}s names "
          "a column{}. Check the titles{}, or name "
          "the columns of a file without a header with --columns A,B,C",
          file.name(), kHeaderSearchLines, file.origin().line_word, example,
          file.is_sheet() ? " and --sheet" : ", --separator and --encoding"));
}

// Takes the separator that cuts the first row most nearly into the columns that
// the format names.
absl::StatusOr<CsvHeader> MatchNamedColumns(LineReader lines,
                                            const FileFormat& format) {
  WantedTitles names;
  for (const std::string& column : format.columns) {
    names.columns.push_back({text::Fold(column)});
  }
  const std::string separators = SeparatorsToTry(lines.file(), format);
  for (bool more = true; more;) {
    DQ_ASSIGN(more, lines.Next());
    if (!more || text::Trim(lines.text()).empty() || IsRule(lines.text())) {
      continue;
    }
    const std::string_view row = lines.text();
    const char separator = std::ranges::max(separators, {}, [&](char each) {
      const auto cut = TryAsHeader(lines, each, format, names);
      return std::pair(cut && cut->width == names.columns.size(),
                       std::ranges::count(row, each));
    });
    const auto cut = TryAsHeader(lines, separator, format, names);
    if (cut && cut->matched == names.columns.size()) {
      return cut->header;
    }
    if (lines.file().is_sheet()) {
      return CsvHeader{.dialect = SheetDialect(lines.file(), format)};
    }
    return CsvHeader{.dialect = {.separator = separator,
                                 .framed = DialectOf(row, separator).framed,
                                 .quoting = format.quoting.value_or(true)}};
  }
  return CsvHeader{};
}

}  // namespace

std::vector<std::string> DistinctTitles(std::vector<std::string> titles) {
  std::set<std::string> taken;
  std::ranges::transform(titles, std::inserter(taken, taken.end()), text::Fold);
  std::map<std::string, size_t> uses;
  for (std::string& title : titles) {
    size_t& number = uses[text::Fold(title)];
    if (title.empty() || ++number == 1) {
      continue;
    }
    while (
        !taken.insert(text::Fold(fmt::format("{}_{}", title, number))).second) {
      ++number;
    }
    title += fmt::format("_{}", number);
  }
  return titles;
}

std::string TitleIn(const text::TextCell& cell) {
  const std::string title = absl::StrReplaceAll(
      std::string(cell.text), {{" \n", " "}, {"\r\n", " "}, {"\n", " "}});
  return std::string(text::Trim(title));
}

bool IsRule(std::string_view line) {
  return line.find_first_not_of("-+|,; \t") == std::string_view::npos &&
         line.find("---") != std::string_view::npos;
}

absl::StatusOr<CsvHeader> FindCsvHeader(LineReader lines,
                                        const FileFormat& format,
                                        const WantedTitles& wanted) {
  if (!format.columns.empty()) {
    return MatchNamedColumns(std::move(lines), format);
  }
  const std::optional<char> separator = format.separator;
  std::string separators = SeparatorsToTry(lines.file(), format);
  std::vector<HeaderCandidate> candidates;
  std::string frame;
  bool complete = false;
  while (lines.number() < kHeaderSearchLines && !complete) {
    DQ_ASSIGN(const bool more, lines.Next());
    if (!more) {
      break;
    }
    const std::string_view text = lines.text();
    if (lines.number() == 1 && text.size() == 5 &&
        text::IsOneOf(text.substr(0, 4), {"sep="})) {
      separators = separator.value_or(text[4]);
      continue;
    }
    for (const char each : separators) {
      auto candidate = TryAsHeader(lines, each, format, wanted);
      if (candidate && !IsRule(text)) {
        if (candidate->header.dialect.framed) {
          AlignWithFrame(text, frame, *candidate);
        }
        candidates.push_back(*candidate);
        complete |= candidate->matched > 0 &&
                    candidate->matched == wanted.columns.size();
      }
    }
  }
  if (candidates.empty()) {
    return NoHeaderError(lines.file(), wanted);
  }
  if (wanted.columns.empty()) {
    return GuessHeader(candidates);
  }
  const HeaderCandidate best =
      std::ranges::max(candidates, {}, &HeaderCandidate::matched);
  if (best.matched == 0) {
    return NoHeaderError(lines.file(), wanted);
  }
  return best.header;
}

}  // namespace deltaq::files
