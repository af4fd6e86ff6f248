#include "base/temporary_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include "fmt/format.h"

namespace deltaq {
namespace {

std::string TemporaryFolder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/tmp";
}

}  // namespace

absl::StatusOr<FileHandle> CreateTemporaryFile(std::string_view content) {
  std::string path = TemporaryFolder() + "/deltaq-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) {
    return TemporaryFileError(content, errno);
  }
  unlink(path.c_str());
  FileHandle file(fdopen(descriptor, "a+"));
  if (file == nullptr) {
    const int error = errno;
    close(descriptor);
    return TemporaryFileError(content, error);
  }
  return file;
}

absl::Status TemporaryFileError(std::string_view content, int error) {
  return absl::ResourceExhaustedError(fmt::format(
      "cannot keep a temporary copy of {} in {}: {}; set TMPDIR to a folder "
      "with room",
      content, TemporaryFolder(), std::generic_category().message(error)));
}

}  // namespace deltaq
