#include "base/temporary_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

#include "deltaq/errors.h"
#include "fmt/format.h"

namespace deltaq {
namespace {

std::atomic<bool> keeps_reserve = false;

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

void KeepTemporaryReserve() { keeps_reserve = true; }

absl::Status CheckTemporaryReserve(std::string_view content) {
  constexpr uintmax_t kReserveBytes = uintmax_t{1} << 30;
  std::error_code error;
  const auto space = std::filesystem::space(TemporaryFolder(), error);
  if (!keeps_reserve || error ||
      space.available >= std::min(kReserveBytes, space.capacity / 4)) {
    return absl::OkStatus();
  }
  return Error(Reason::kDiskFull,
               fmt::format("the server's temporary folder has no room for {}; "
                           "set its TMPDIR to a larger one",
                           content));
}

}  // namespace deltaq
