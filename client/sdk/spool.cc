#include "client/sdk/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "fmt/format.h"

namespace deltaq {
namespace {

absl::Status SpoolError(int error) {
  return absl::ResourceExhaustedError(
      fmt::format("cannot keep a temporary copy of the LUW: {}; set TMPDIR to "
                  "a folder with room",
                  std::strerror(error)));
}

}  // namespace

absl::StatusOr<Spool> Spool::Create() {
  std::error_code error;
  std::string path =
      std::filesystem::temp_directory_path(error) / "deltaq-XXXXXX";
  if (error) {
    return SpoolError(error.value());
  }
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) {
    return SpoolError(errno);
  }
  unlink(path.c_str());
  // In append mode, a write goes to the end wherever a replay has stopped.
  std::FILE* file = fdopen(descriptor, "a+");
  if (file == nullptr) {
    close(descriptor);
    return SpoolError(ENOMEM);
  }
  return Spool(file);
}

absl::Status Spool::Append(const v1::UploadRequest& step) {
  const std::string bytes = step.SerializeAsString();
  const size_t size = bytes.size();
  if (std::fwrite(&size, sizeof(size), 1, file_.get()) != 1 ||
      std::fwrite(bytes.data(), 1, size, file_.get()) != size ||
      std::fflush(file_.get()) != 0) {
    return SpoolError(errno);
  }
  ++messages_;
  return absl::OkStatus();
}

absl::StatusOr<bool> Spool::Replay(
    const std::function<bool(const v1::UploadRequest&)>& send) {
  std::rewind(file_.get());
  std::string bytes;
  v1::UploadRequest step;
  bool sent = true;
  for (uint64_t i = 0; sent && i < messages_; ++i) {
    size_t size = 0;
    if (std::fread(&size, sizeof(size), 1, file_.get()) != 1) {
      return SpoolError(EIO);
    }
    bytes.resize(size);
    if (std::fread(bytes.data(), 1, size, file_.get()) != size ||
        !step.ParseFromString(bytes)) {
      return SpoolError(EIO);
    }
    sent = send(step);
  }
  // C demands a seek between reading and writing.
  std::fseek(file_.get(), 0, SEEK_END);
  return sent;
}

}  // namespace deltaq
