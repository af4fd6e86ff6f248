#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "deltaq/v1/producer.pb.h"
#include "server/commit/environment.h"

namespace deltaq::server {

class System;

// One streamed LUW. Calls come one at a time, and none follows an error or
// Commit. Dropped before Commit, it leaves nothing behind; that never blocks.
class Upload {
 public:
  class Receiver;
  explicit Upload(std::unique_ptr<Receiver> receiver);
  ~Upload();

  absl::Status Add(v1::Records records);
  absl::Status Replace(const v1::Replacement& replacement);
  absl::Status Keep(v1::KeptRows kept);
  void Commit(const v1::UploadCommit& commit, Reply<v1::PushResponse> reply);

  // The memory that the upload holds between calls, or will need for its
  // commit.
  size_t held_bytes() const;
  // Lessens that as far as it can.
  absl::Status FreeHeldBytes();

 private:
  absl::Status EndIfFailed(absl::Status status);

  std::unique_ptr<Receiver> receiver_;
};

absl::StatusOr<std::unique_ptr<Upload>> BeginUpload(
    System& system, const v1::UploadHeader& header);

}  // namespace deltaq::server
