#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "deltaq/v1/producer.pb.h"

namespace deltaq {

// The messages of an upload, in a temporary file that has no name.
class Spool {
 public:
  static absl::StatusOr<Spool> Create();

  absl::Status Append(const v1::UploadRequest& step);

  // Hands over the messages in order while `send` returns true, and returns
  // whether it always did.
  absl::StatusOr<bool> Replay(
      const std::function<bool(const v1::UploadRequest&)>& send);

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  explicit Spool(std::FILE* file) : file_(file) {}

  std::unique_ptr<std::FILE, Closer> file_;
  uint64_t messages_ = 0;
};

}  // namespace deltaq
