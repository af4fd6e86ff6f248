#include "client/files/csv_header.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::files {
namespace {

constexpr uint64_t kHeaderSearchLines = 100;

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

std::optional<HeaderCandidate> TryAsHeader(const LineReader& lines,
                                           char separator,
                                           const WantedTitles& wanted) {
  const text::CsvDialect dialect = DialectOf(lines.text(), separator);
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
    titles.insert(text::Fold(cell.text));
  }
  candidate.matched = std::ranges::count_if(wanted.columns, [&](auto& names) {
    return std::ranges::any_of(
        names, [&](const std::string& name) { return titles.contains(name); });
  });
  return candidate.filled > 0 ? std::optional(candidate) : std::nullopt;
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
  return Error(Reason::kInvalidRecord,
               fmt::format("{} has no header: none of its first {} lines names "
                           "a column{}. Check the titles, --separator and "
                           "--encoding",
                           file.name(), kHeaderSearchLines, example));
}

}  // namespace

bool IsRule(std::string_view line) {
  return line.find_first_not_of("-+|,; \t") == std::string_view::npos &&
         line.find("---") != std::string_view::npos;
}

absl::StatusOr<CsvHeader> FindCsvHeader(LineReader lines,
                                        std::optional<char> separator,
                                        const WantedTitles& wanted) {
  std::string separators = separator ? std::string(1, *separator) : ",;\t|";
  std::vector<HeaderCandidate> candidates;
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
      const auto candidate = TryAsHeader(lines, each, wanted);
      if (candidate && !IsRule(text)) {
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
