#include "client/sdk/spool.h"

#include <cerrno>

#include "base/try.h"

namespace deltaq {
namespace {

constexpr std::string_view kSpoolContent = "the LUW";

absl::Status SpoolError(int error) {
  return TemporaryFileError(kSpoolContent, error);
}

}  // namespace

absl::StatusOr<Spool> Spool::Create() {
  DQ_ASSIGN(FileHandle file, CreateTemporaryFile(kSpoolContent));
  return Spool(std::move(file));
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
