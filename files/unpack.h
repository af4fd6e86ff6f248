#pragma once

// The two steps from a file as it arrived to the lines that a RowScanner reads.
// What they convert goes to temporary files.

#include <optional>

#include "absl/status/statusor.h"
#include "files/file_format.h"
#include "files/input_file.h"

namespace deltaq::files {

// Returns the content of a gzip, zstd or ZIP file, or the chosen sheet of a
// workbook. Text, Arrow data and its own results come back as they are, and
// other formats are refused.
absl::StatusOr<InputFile> Unpack(InputFile file, const FileFormat& format);

// Returns unpacked text as UTF-8, and a JSON array with one object a line.
// Returns nullopt if the file needs neither.
absl::StatusOr<std::optional<InputFile>> ConvertToLines(
    const InputFile& file, const FileFormat& format);

}  // namespace deltaq::files
