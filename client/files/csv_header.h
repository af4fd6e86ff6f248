#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "client/files/line_reader.h"
#include "client/files/row_scanner.h"
#include "model/text/csv_splitter.h"

namespace deltaq::files {

struct CsvHeader {
  uint64_t line = 0;
  text::CsvDialect dialect;
};

// Looks among the first 100 lines for the one with the most wanted titles.
// Without `separator`, it takes that of a "sep=;" line, or tries the usual
// ones.
absl::StatusOr<CsvHeader> FindCsvHeader(LineReader lines,
                                        std::optional<char> separator,
                                        const WantedTitles& wanted);

// Whether a line is one of a list's dashed rules.
bool IsRule(std::string_view line);

}  // namespace deltaq::files
