#pragma once

#include "absl/status/statusor.h"
#include "files/expansion.h"
#include "files/input_file.h"

namespace deltaq::files {

// Each returns a temporary file of the same name with the whole content, whose
// checksum it has verified. Streams that follow one another are joined.
absl::StatusOr<InputFile> DecompressGzip(const InputFile& file,
                                         const ExpansionLimit& limit);
absl::StatusOr<InputFile> DecompressZstd(const InputFile& file,
                                         const ExpansionLimit& limit);

}  // namespace deltaq::files
