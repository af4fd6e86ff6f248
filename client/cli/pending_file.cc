#include "client/cli/pending_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/try.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::Status CannotWrite(const std::string& name, int error) {
  return absl::DataLossError(
      fmt::format("cannot write {}: {}", name, std::strerror(error)));
}

absl::Status SyncFolder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    return CannotWrite(folder, errno);
  }
  const int error = fsync(descriptor) == 0 ? 0 : errno;
  close(descriptor);
  return error == 0 ? absl::OkStatus() : CannotWrite(folder, error);
}

// A new folder lasts only once its parent is synced.
absl::Status CreateFolder(const std::filesystem::path& folder) {
  std::error_code error;
  if (std::filesystem::is_directory(folder, error)) {
    return absl::OkStatus();
  }
  const std::filesystem::path parent =
      folder.has_parent_path() ? folder.parent_path() : ".";
  if (parent != folder) {
    DQ_TRY(CreateFolder(parent));
  }
  std::filesystem::create_directory(folder, error);
  if (error) {
    return CannotWrite(folder,
                       error.value() == EEXIST ? ENOTDIR : error.value());
  }
  return SyncFolder(parent);
}

}  // namespace

PendingFile::PendingFile(std::filesystem::path path)
    : path_(std::move(path)),
      draft_(path_.parent_path() /
             fmt::format(".{}.{}.part", path_.filename().string(), getpid())) {}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) {
    close(descriptor_);
    unlink(draft_.c_str());
  }
}

absl::Status PendingFile::Create() {
  DQ_TRY(CreateFolder(path_.parent_path()));
  descriptor_ =
      open(draft_.c_str(),
           O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
  return descriptor_ < 0 ? CannotWrite(path_, errno) : absl::OkStatus();
}

absl::Status PendingFile::Write(std::string_view data) {
  return WriteAll(descriptor_, data, path_.native());
}

absl::Status PendingFile::Publish() {
  if (fsync(descriptor_) != 0 || rename(draft_.c_str(), path_.c_str()) != 0) {
    return CannotWrite(path_, errno);
  }
  close(std::exchange(descriptor_, -1));
  return SyncFolder(path_.parent_path());
}

absl::Status SyncStandardOutput() {
  // A pipe or a terminal answers EINVAL.
  return fsync(STDOUT_FILENO) == 0 || errno == EINVAL
             ? absl::OkStatus()
             : CannotWrite("standard output", errno);
}

}  // namespace deltaq::cli
