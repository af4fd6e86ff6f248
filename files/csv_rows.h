#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "files/line_reader.h"
#include "model/text/csv_splitter.h"

namespace deltaq::files {

// What all rows of a CSV file have in common.
struct CsvLayout {
  text::CsvDialect dialect;
  // The header's line and its text. Zero and empty if the file has no header.
  uint64_t header_line = 0;
  std::string header;
  size_t columns = 0;
};

// Cuts the lines below a header into rows. It passes over empty rows, rules,
// page titles and copies of the header, and leaves the rest to its caller. A
// copy reads on by itself.
class CsvRows {
 public:
  CsvRows(LineReader lines, std::shared_ptr<const CsvLayout> layout);

  // Returns false after the last row. `cells` are valid until the next call.
  absl::StatusOr<bool> Next(std::vector<text::TextCell>& cells);

  // Returns a reader of the rows from `from` up to the current one.
  CsvRows Above(LineReader::Place from) const;

  // Where the current row begins.
  LineReader::Place place() const { return place_; }
  uint64_t line() const { return place_.lines_before + 1; }
  const LineReader& lines() const { return lines_; }
  const CsvLayout& layout() const { return *layout_; }

  // Whether the current row has quotes around what could as well be the end of
  // one row and the start of another.
  bool may_be_merged() const { return may_be_merged_; }

  // Returns an error at the current row. If the row would fit the header
  // without quoting, the error also names the setting for that.
  absl::Status ShapeError(std::string problem) const;

 private:
  bool IsDecoration(std::string_view line) const;
  absl::Status Split(std::vector<text::TextCell>& cells);
  bool QuotesHideSeparators(const std::vector<text::TextCell>& cells) const;

  LineReader lines_;
  std::shared_ptr<const CsvLayout> layout_;
  text::CsvSplitter splitter_;
  LineReader::Place place_;
  bool may_be_merged_ = false;
  bool fits_without_quoting_ = false;
};

}  // namespace deltaq::files
