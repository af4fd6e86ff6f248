#include "client/sdk/luw_writer.h"

#include "client/sdk/call.h"
#include "client/sdk/packing.h"

namespace deltaq {

LuwWriter::State::State(std::shared_ptr<ServerPool> pool,
                        std::shared_ptr<PushBatcher> batcher,
                        v1::UploadHeader header)
    : pool_(std::move(pool)),
      batcher_(std::move(batcher)),
      header_(std::move(header)) {}

absl::Status LuwWriter::State::Add(std::string_view source,
                                   const RecordBatch& records) {
  if (status_.ok()) {
    status_ = Gather(source, records);
  }
  return status_;
}

absl::StatusOr<Receipt> LuwWriter::State::Commit(v1::UploadCommit commit) {
  DQ_TRY(std::exchange(
      status_, Error(Reason::kInvalidArgument, "this LUW is already ended")));
  DQ_TRY(CheckUtf8(commit));
  for (const auto& [source, records] : gathered_) {
    DQ_TRY(Write(source, records));
  }
  if (!upload_ && (header_.has_snapshot() || header_.has_setup())) {
    DQ_TRY(BeginUpload());
  }
  if (upload_) {
    return upload_->Commit(std::move(commit));
  }
  held_.luw.set_name(header_.name());
  if (commit.has_extractor()) {
    *held_.luw.mutable_extractor() = commit.extractor();
  }
  DQ_TRY(batcher_->Send({&held_, 1}));
  return held_.result;
}

absl::Status LuwWriter::State::Gather(std::string_view source,
                                      const RecordBatch& records) {
  const bool small = records.bytes() < kPackageBytes / 4;
  if (const auto found = gathered_.find(source); found != gathered_.end()) {
    RecordBatch& earlier = found->second;
    if (small && earlier.bytes() < kPackageBytes &&
        earlier.schema().id() == records.schema().id()) {
      earlier.Append(records, 0, records.size());
      return absl::OkStatus();
    }
    DQ_TRY(Write(source, earlier));
    gathered_.erase(found);
  }
  if (!small) {
    return Write(source, records);
  }
  gathered_.emplace(source, records);
  return absl::OkStatus();
}

absl::Status LuwWriter::State::Write(std::string_view source,
                                     const RecordBatch& records) {
  held_.bytes += records.bytes();
  if (!upload_ && held_.bytes > kMessageBytes) {
    DQ_TRY(BeginUpload());
  }
  return Pack(source, records, [&](v1::Records package) {
    if (upload_) {
      return upload_->Add(std::move(package));
    }
    *held_.luw.add_records() = std::move(package);
    return absl::OkStatus();
  });
}

absl::Status LuwWriter::State::BeginUpload() {
  DQ_ASSIGN(upload_, SpooledUpload::Begin(*pool_, header_));
  for (v1::Records& package : *held_.luw.mutable_records()) {
    DQ_TRY(upload_->Add(std::move(package)));
  }
  return absl::OkStatus();
}

LuwWriter::LuwWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
LuwWriter::LuwWriter(LuwWriter&& other) noexcept = default;
LuwWriter& LuwWriter::operator=(LuwWriter&& other) noexcept = default;
LuwWriter::~LuwWriter() = default;

absl::Status LuwWriter::Add(std::string_view source,
                            const RecordBatch& records) {
  return state_->Add(source, records);
}

absl::StatusOr<Receipt> LuwWriter::Commit() { return state_->Commit({}); }

absl::StatusOr<Receipt> LuwWriter::Commit(const v1::ExtractorRun& run) {
  v1::UploadCommit commit;
  *commit.mutable_extractor() = run;
  return state_->Commit(std::move(commit));
}

}  // namespace deltaq
