#pragma once

#include <map>
#include <memory>
#include <string>

#include "client/sdk/push_lanes.h"
#include "client/sdk/upload.h"
#include "deltaq/producer.h"

namespace deltaq {

// Holds a LUW back while it could still travel in a message of a lane, and
// turns to an upload once it cannot.
class LuwWriter::State {
 public:
  State(std::shared_ptr<Connection> connection,
        std::shared_ptr<PushLanes> lanes, v1::UploadHeader header);

  absl::Status Add(std::string_view source, const RecordBatch& records);
  absl::StatusOr<Receipt> Commit(v1::UploadCommit commit);

 private:
  absl::Status Gather(std::string_view source, const RecordBatch& records);
  absl::Status Write(std::string_view source, const RecordBatch& records);
  absl::Status BeginUpload();

  const std::shared_ptr<Connection> connection_;
  const std::shared_ptr<PushLanes> lanes_;
  const v1::UploadHeader header_;
  // Small batches by DataSource, until they make a package worth sending.
  std::map<std::string, RecordBatch, std::less<>> gathered_;
  Parcel held_;
  std::unique_ptr<SpooledUpload> upload_;
  // Not OK once the writer is of no more use.
  absl::Status status_;
};

}  // namespace deltaq
