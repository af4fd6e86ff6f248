#include "model/text/csv_splitter.h"

#include <algorithm>

#include "model/text/strings.h"

namespace deltaq::text {

CsvSplitter::Outcome CsvSplitter::Start(std::string_view line,
                                        std::string_view ending,
                                        std::vector<TextCell>& cells) {
  cells.clear();
  if (dialect_.framed) {
    line = Trim(line);
    Consume(line, "|");
    ConsumeLast(line, "|");
    const Outcome outcome = SplitPlain(line, cells);
    for (TextCell& cell : cells) {
      cell.text = Trim(cell.text);
    }
    return outcome;
  }
  if (line.find('"') == std::string_view::npos) {
    return SplitPlain(line, cells);
  }
  text_.clear();
  ends_.clear();
  return SplitQuoted(line, ending, /*in_quotes=*/false, cells);
}

CsvSplitter::Outcome CsvSplitter::Continue(std::string_view line,
                                           std::string_view ending,
                                           std::vector<TextCell>& cells) {
  return SplitQuoted(line, ending, /*in_quotes=*/true, cells);
}

CsvSplitter::Outcome CsvSplitter::SplitPlain(
    std::string_view line, std::vector<TextCell>& cells) const {
  for (;;) {
    const size_t end = line.find(dialect_.separator);
    cells.push_back({line.substr(0, end), TextCell::Kind::kBare});
    if (end == std::string_view::npos) {
      DropSpacing(cells);
      return Outcome::kComplete;
    }
    if (cells.size() == kMaxColumns) {
      return Outcome::kTooManyCells;
    }
    line.remove_prefix(end + 1);
  }
}

CsvSplitter::Outcome CsvSplitter::SplitQuoted(std::string_view line,
                                              std::string_view ending,
                                              bool in_quotes,
                                              std::vector<TextCell>& cells) {
  for (;; in_quotes = false) {
    in_quotes = in_quotes || Consume(line, "\"") ||
                (dialect_.spaced && Consume(line, " \""));
    if (in_quotes && !TakeQuoted(line)) {
      text_ += ending;
      return Outcome::kOpenQuote;
    }
    const size_t end = line.find(dialect_.separator);
    if (!in_quotes) {
      text_ += line.substr(0, end);
    } else if (!Trim(line.substr(0, end)).empty()) {
      return Outcome::kTextAfterQuote;
    }
    cells.push_back(
        {{}, in_quotes ? TextCell::Kind::kQuoted : TextCell::Kind::kBare});
    ends_.push_back(text_.size());
    if (end == std::string_view::npos) {
      break;
    }
    if (cells.size() == kMaxColumns) {
      return Outcome::kTooManyCells;
    }
    line.remove_prefix(end + 1);
  }
  for (size_t i = 0, begin = 0; i < cells.size(); begin = ends_[i++]) {
    cells[i].text = std::string_view(text_).substr(begin, ends_[i] - begin);
  }
  DropSpacing(cells);
  return Outcome::kComplete;
}

// Copies up to the closing quote, and returns whether the line has one.
bool CsvSplitter::TakeQuoted(std::string_view& line) {
  for (;;) {
    const size_t quote = line.find('"');
    text_ += line.substr(0, quote);
    if (quote == std::string_view::npos) {
      return false;
    }
    line.remove_prefix(quote + 1);
    if (!Consume(line, "\"")) {
      return true;
    }
    text_ += '"';
  }
}

// A space belongs to the separator only where the header and the whole row have
// one after each.
void CsvSplitter::DropSpacing(std::vector<TextCell>& cells) const {
  const auto lacks_space = [](const TextCell& cell) {
    return cell.kind == TextCell::Kind::kBare && !cell.text.empty() &&
           cell.text[0] != ' ';
  };
  if (!dialect_.spaced ||
      std::any_of(cells.begin() + 1, cells.end(), lacks_space)) {
    return;
  }
  for (size_t i = 1; i < cells.size(); ++i) {
    if (cells[i].kind == TextCell::Kind::kBare) {
      Consume(cells[i].text, " ");
    }
  }
}

}  // namespace deltaq::text
