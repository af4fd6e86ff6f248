#pragma once

#include "absl/status/statusor.h"
#include "files/file_format.h"
#include "files/input_file.h"

namespace deltaq::files {

// REQUIRES: the file is in UTF-8, if it is text.
absl::StatusOr<bool> IsJsonArray(const InputFile& file,
                                 const FileFormat& format);

// Returns a temporary file of JSON Lines. Since a whole array is often one
// line, messages count its objects in place of its lines.
absl::StatusOr<InputFile> JsonArrayAsLines(const InputFile& file);

}  // namespace deltaq::files
