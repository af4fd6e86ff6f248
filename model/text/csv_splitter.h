#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/text/text_cell.h"

namespace deltaq::text {

struct CsvDialect {
  char separator = ',';
  // An SAP list download: cells stand between pipes, padded and never quoted.
  bool framed = false;
  // The header has a space after each separator.
  bool spaced = false;
  // False if a double quote is a character like any other.
  bool quoting = true;
  // If not zero, the lines are a sheet's, as in sheet_line.h. Each has this
  // many cells.
  size_t sheet_columns = 0;
};

// Cuts the lines of one record into cells, with the quoting of RFC 4180.
class CsvSplitter {
 public:
  enum class Outcome : uint8_t {
    kComplete,
    // The line ended within quotes: Continue with the next one.
    kOpenQuote,
    kTextAfterQuote,
    kTooManyCells,
  };

  explicit CsvSplitter(CsvDialect dialect) : dialect_(dialect) {}

  // After kComplete, `cells` point into the line or into the splitter.
  Outcome Start(std::string_view line, std::string_view ending,
                std::vector<TextCell>& cells);
  Outcome Continue(std::string_view line, std::string_view ending,
                   std::vector<TextCell>& cells);

  const CsvDialect& dialect() const { return dialect_; }
  size_t open_bytes() const { return text_.size(); }

 private:
  Outcome SplitPlain(std::string_view line, std::vector<TextCell>& cells) const;
  Outcome SplitQuoted(std::string_view line, std::string_view ending,
                      bool in_quotes, std::vector<TextCell>& cells);
  bool TakeQuoted(std::string_view& line);
  void DropSpacing(std::vector<TextCell>& cells) const;

  CsvDialect dialect_;
  // A record with quotes is copied: its cells' text, and where each ends.
  std::string text_;
  std::vector<size_t> ends_;
};

// Cuts a line of a framed list where its header has pipes, so that a pipe
// within a value stays there. Leaves `cells` alone unless the two line up.
void SplitUnderHeader(std::string_view line, std::string_view header,
                      std::vector<TextCell>& cells);

}  // namespace deltaq::text
