#pragma once

#include <cstdio>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

namespace deltaq {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, CloseFile>;

// Creates an empty file under $TMPDIR, open for reading and appending. It has
// no name, so it disappears when it is closed or the process dies. `content`
// tells an error message what the file was to hold, such as "the LUW".
absl::StatusOr<FileHandle> CreateTemporaryFile(std::string_view content);

// Returns the error for a failed read or write of such a file. `error` is an
// errno value.
absl::Status TemporaryFileError(std::string_view content, int error);

// For a server, whose store may be on the same disk: from now on the process's
// temporary files are to leave 1 GiB free, or a quarter of a small disk.
void KeepTemporaryReserve();

// Fails with kDiskFull if that reserve is kept, and is not there. Call it now
// and then while a file grows.
absl::Status CheckTemporaryReserve(std::string_view content);

}  // namespace deltaq
