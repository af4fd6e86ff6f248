#pragma once

#include <map>
#include <memory>
#include <string>

#include "client/sdk/push_batcher.h"
#include "client/sdk/upload.h"
#include "deltaq/producer.h"

namespace deltaq {

// Buffers a LUW while it fits in one message, and switches to an upload when it
// grows larger.
class LuwWriter::State {
 public:
  State(std::shared_ptr<ServerPool> pool, std::shared_ptr<PushBatcher> batcher,
        v1::UploadHeader header);

  absl::Status Add(std::string_view source, const RecordBatch& records);
  absl::Status Replace(v1::Replacement replacement);
  // Null `keys` stand for all rows.
  absl::Status Keep(std::string_view source, const RecordBatch* keys);
  absl::StatusOr<Receipt> Commit(v1::UploadCommit commit);

 private:
  absl::Status Gather(std::string_view source, const RecordBatch& records);
  absl::Status StartOver(v1::Replacement replacement);
  absl::Status WriteKept(std::string_view source, const RecordBatch* keys);
  absl::Status WriteGathered();
  absl::Status Write(std::string_view source, const RecordBatch& records);
  absl::Status BeginUpload();

  const std::shared_ptr<ServerPool> pool_;
  const std::shared_ptr<PushBatcher> batcher_;
  const v1::UploadHeader header_;
  // Small batches by DataSource, until they make a package worth sending.
  std::map<std::string, RecordBatch, std::less<>> gathered_;
  size_t gathered_bytes_ = 0;
  EncodedLuw held_;
  // How many of the records in `held_` have unchanged values.
  size_t held_with_unchanged_values_ = 0;
  std::unique_ptr<SpooledUpload> upload_;
  // The error that every call returns after a failure or a commit.
  absl::Status status_;
};

}  // namespace deltaq
