#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "files/line_reader.h"
#include "files/row_scanner.h"
#include "model/text/csv_splitter.h"
#include "model/text/strings.h"

namespace deltaq::files {

struct CsvHeader {
  // Zero if the file has none.
  uint64_t line = 0;
  text::CsvDialect dialect;
};

// Looks among the first 100 lines for the one with the most wanted titles. If
// the format names the columns, the file has no header unless its first row
// repeats those names. Without a separator in the format, it takes that of a
// "sep=;" line, or tries the usual ones.
absl::StatusOr<CsvHeader> FindCsvHeader(LineReader lines,
                                        const FileFormat& format,
                                        const WantedTitles& wanted);

// Numbers the second and later uses of a title: Amount, Amount_2, Amount_3.
std::vector<std::string> DistinctTitles(std::vector<std::string> titles);

inline bool IsBlankCell(const text::TextCell& cell) {
  return text::Trim(cell.text).empty();
}

// Returns the trimmed title. Where a sheet's cell wraps it, it has a space.
std::string TitleIn(const text::TextCell& cell);

// Whether a line is one of a list's dashed rules.
bool IsRule(std::string_view line);

}  // namespace deltaq::files
