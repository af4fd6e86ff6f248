#include "model/text/csv_splitter.h"

#include <algorithm>

#include "model/text/sheet_line.h"
#include "model/text/strings.h"

namespace deltaq::text {
namespace {

struct Pipe {
  size_t offset;
  size_t column;
};

// Lists pad their cells either by characters or by their width on a screen.
std::vector<Pipe> FindPipes(std::string_view line, bool by_width) {
  std::vector<Pipe> pipes;
  for (size_t offset = 0, column = 0; offset < line.size();) {
    if (line[offset] == '|') {
      pipes.push_back({offset, column});
    }
    const utf8::Character character = utf8::FirstCharacter(line.substr(offset))
                                          .value_or(utf8::Character{'?', 1});
    offset += character.size;
    column +=
        by_width ? utf8::DisplayWidth(character.code_point).value_or(1) : 1;
  }
  return pipes;
}

}  // namespace

void SplitUnderHeader(std::string_view line, std::string_view header,
                      std::vector<TextCell>& cells) {
  for (const bool by_width : {false, true}) {
    const std::vector<Pipe> borders = FindPipes(header, by_width);
    std::vector<Pipe> pipes = FindPipes(line, by_width);
    std::erase_if(pipes, [&](const Pipe& pipe) {
      return !std::ranges::binary_search(borders, pipe.column, {},
                                         &Pipe::column);
    });
    if (pipes.size() < 2 || pipes.size() != borders.size() ||
        !Trim(line.substr(0, pipes.front().offset)).empty() ||
        !Trim(line.substr(pipes.back().offset + 1)).empty()) {
      continue;
    }
    cells.clear();
    for (size_t i = 1; i < pipes.size(); ++i) {
      const size_t begin = pipes[i - 1].offset + 1;
      cells.push_back({Trim(line.substr(begin, pipes[i].offset - begin)),
                       TextCell::Kind::kBare});
    }
    return;
  }
}

CsvSplitter::Outcome CsvSplitter::Start(std::string_view line,
                                        std::string_view ending,
                                        std::vector<TextCell>& cells) {
  cells.clear();
  if (dialect_.sheet_columns > 0) {
    SplitSheetLine(line, dialect_.sheet_columns, text_, cells);
    return Outcome::kComplete;
  }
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
  if (!dialect_.quoting || line.find('"') == std::string_view::npos) {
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
    // Filling the cell in place is twice as quick as copying one in.
    TextCell& cell = cells.emplace_back();
    cell.text = line.substr(0, end);
    cell.kind = TextCell::Kind::kBare;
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
