#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "files/expansion.h"
#include "files/file_format.h"
#include "files/input_file.h"

namespace deltaq::files {

// Returns the chosen sheet of an .xlsx file as a temporary file in the form of
// model/text/sheet_line.h. Its line numbers are the sheet's row numbers.
absl::StatusOr<InputFile> ReadSheet(const InputFile& file,
                                    const FileFormat& format,
                                    const ExpansionLimit& limit);

// Returns a name such as C7. `column` counts from 0, and `row` from 1.
std::string CellName(size_t column, uint64_t row);

// Returns why a cell of the kind kUnreadable has no value, given its text.
std::string WhyUnreadable(size_t column, uint64_t row, std::string_view text);

// Says why a key figure takes no cell of the kind kRepeated.
std::string WhyNotRepeated(size_t column, uint64_t row,
                           std::string_view amount);

}  // namespace deltaq::files
