#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "base/temporary_file.h"
#include "deltaq/v1/producer.pb.h"

namespace deltaq {

// The messages of an upload, in a temporary file that has no name.
class Spool {
 public:
  static absl::StatusOr<Spool> Create();

  absl::Status Append(const v1::UploadRequest& step);

  // Passes the messages to `send` in order. Stops and returns false as soon as
  // `send` returns false.
  absl::StatusOr<bool> Replay(
      const std::function<bool(const v1::UploadRequest&)>& send);

 private:
  explicit Spool(FileHandle file) : file_(std::move(file)) {}

  FileHandle file_;
  uint64_t messages_ = 0;
};

}  // namespace deltaq
