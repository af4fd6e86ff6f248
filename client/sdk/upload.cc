#include "client/sdk/upload.h"

#include "client/sdk/call.h"
#include "client/sdk/packing.h"

namespace deltaq {
namespace {

// A write succeeds once it is buffered, so only a stream that has lasted for a
// while shows that the trouble is over.
constexpr absl::Duration kHealthyAfter = absl::Seconds(10);

}  // namespace

absl::StatusOr<std::unique_ptr<SpooledUpload>> SpooledUpload::Begin(
    ServerPool& pool, v1::UploadHeader header) {
  header.set_system(pool.options().system);
  header.mutable_sequence()->set_producer(RandomId());
  header.mutable_sequence()->set_number(1);
  header.mutable_sequence()->set_lowest_unanswered(1);
  DQ_TRY(CheckUtf8(header));
  v1::UploadRequest step;
  *step.mutable_header() = std::move(header);

  DQ_ASSIGN(Spool spool, Spool::Create());
  DQ_TRY(spool.Append(step));
  auto upload = std::make_unique<SpooledUpload>(pool, std::move(spool));
  DQ_TRY(upload->Restart());
  return upload;
}

SpooledUpload::SpooledUpload(ServerPool& pool, Spool spool)
    : pool_(pool), spool_(std::move(spool)), retry_(pool) {}

absl::Status SpooledUpload::Add(v1::Records records) {
  v1::UploadRequest step;
  *step.mutable_records() = std::move(records);
  return Send(step);
}

absl::Status SpooledUpload::Add(v1::Replacement replacement) {
  v1::UploadRequest step;
  *step.mutable_replacement() = std::move(replacement);
  return Send(step);
}

absl::Status SpooledUpload::Add(v1::KeptRows kept) {
  v1::UploadRequest step;
  *step.mutable_kept_rows() = std::move(kept);
  return Send(step);
}

absl::StatusOr<Receipt> SpooledUpload::Commit(v1::UploadCommit commit) {
  v1::UploadRequest step;
  *step.mutable_commit() = std::move(commit);
  OutcomeTracker outcome;
  while (true) {
    // Even a write that reports a failure may have arrived.
    stream_->writer->WriteLast(step, {});
    absl::Status status = Finish();
    if (status.ok()) {
      return ReceiptFrom(stream_->response);
    }
    outcome.Note(status);
    status = retry_.After(*stream_->endpoint, status);
    if (status.ok()) {
      status = Restart();
    }
    if (!status.ok()) {
      return outcome.Annotate(status);
    }
  }
}

absl::Status SpooledUpload::Send(const v1::UploadRequest& step) {
  DQ_TRY(spool_.Append(step));
  if (!stream_->writer->Write(step)) {
    DQ_TRY(RetryAfterBreak());
    return Restart();
  }
  if (absl::Now() > caught_up_ + kHealthyAfter) {
    retry_.Reset();
  }
  return absl::OkStatus();
}

absl::Status SpooledUpload::Restart() {
  while (true) {
    stream_ = std::make_unique<Stream>();
    stream_->endpoint = pool_.Current();
    pool_.Authorize(stream_->context);
    stream_->writer = stream_->endpoint->stub<v1::Producer::Stub>().Upload(
        &stream_->context, &stream_->response);
    DQ_ASSIGN(const bool sent,
              spool_.Replay([&](const v1::UploadRequest& step) {
                return stream_->writer->Write(step);
              }));
    if (sent) {
      pool_.set_reached();
      caught_up_ = absl::Now();
      return absl::OkStatus();
    }
    DQ_TRY(RetryAfterBreak());
  }
}

absl::Status SpooledUpload::Finish() {
  return pool_.StatusOf(stream_->writer->Finish(), stream_->context);
}

absl::Status SpooledUpload::RetryAfterBreak() {
  const absl::Status status = Finish();
  return retry_.After(
      *stream_->endpoint,
      status.ok() ? absl::InternalError("the server ended the upload early")
                  : status);
}

}  // namespace deltaq
