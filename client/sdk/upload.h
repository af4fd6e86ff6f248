#pragma once

#include <memory>

#include "client/sdk/retry.h"
#include "client/sdk/server_pool.h"
#include "client/sdk/spool.h"
#include "deltaq/producer.h"

namespace deltaq {

// One LUW on an Upload stream. When the stream breaks, it is all sent again
// under the same sequence number, so it is stored once. No call may follow an
// error or Commit. Not thread-safe.
class SpooledUpload {
 public:
  // Fills in the header's system and sequence.
  static absl::StatusOr<std::unique_ptr<SpooledUpload>> Begin(
      ServerPool& pool, v1::UploadHeader header);

  SpooledUpload(ServerPool& pool, Spool spool);

  absl::Status Add(v1::Records records);
  absl::Status Add(v1::Replacement replacement);
  absl::Status Add(v1::KeptRows kept);
  absl::StatusOr<Receipt> Commit(v1::UploadCommit commit);

 private:
  struct Stream {
    std::shared_ptr<Endpoint> endpoint;
    // Its destructor cancels an unfinished call.
    grpc::ClientContext context;
    v1::PushResponse response;
    std::unique_ptr<grpc::ClientWriter<v1::UploadRequest>> writer;
  };

  // Spools the step, and sends it.
  absl::Status Send(const v1::UploadRequest& step);
  // Opens streams until one has taken the whole spool.
  absl::Status Restart();
  absl::Status Finish();
  // Ends the stream after a failed write. Returns OK if a retry is due.
  absl::Status RetryAfterBreak();

  ServerPool& pool_;
  Spool spool_;
  Retry retry_;
  std::unique_ptr<Stream> stream_;
  absl::Time caught_up_;
};

}  // namespace deltaq
