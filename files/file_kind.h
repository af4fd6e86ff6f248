#pragma once

// Tells what a file is by its content, whatever its name.

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "files/file_format.h"
#include "files/input_file.h"

namespace deltaq::files {

enum class Packing : uint8_t { kNone, kGzip, kZstd, kZip };

// Refuses a file of a format that cannot be read, and names that format.
absl::StatusOr<Packing> FindPacking(const InputFile& file,
                                    const FileFormat& format);

// Returns whether a ZIP archive with these files is an .xlsx workbook. Refuses
// other office documents, and names their format.
absl::StatusOr<bool> IsWorkbook(const InputFile& file,
                                std::span<const std::string> paths);

}  // namespace deltaq::files
