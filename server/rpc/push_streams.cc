#include "base/try.h"
#include "server/rpc/handlers.h"

namespace deltaq::server {
namespace {

// Reads a message only once the last is answered. That keeps a stream's LUWs in
// order, and leaves the waiting ones with the client.
class BatchStream : public std::enable_shared_from_this<BatchStream> {
 public:
  BatchStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  void ReceiveNext() {
    call_->Receive(Lane::kPush, batch_,
                   [self = shared_from_this()](bool received) {
                     if (received) {
                       self->call_->Require(self->Push());
                     } else {
                       self->call_->Finish(absl::OkStatus());
                     }
                   });
  }

 private:
  absl::Status Push() {
    DQ_TRY(Authorize(call_->caller(), batch_));
    DQ_ASSIGN(const auto engine, backend_.FindEngine(batch_.system()));
    engine->PushBatch(
        std::move(batch_), [self = shared_from_this()](
                               absl::StatusOr<v1::PushBatchResponse> result) {
          if (self->call_->Require(result.status())) {
            self->call_->Send(*result, [self] { self->ReceiveNext(); });
          }
        });
    return absl::OkStatus();
  }

  const Backend& backend_;
  const CallPtr call_;
  v1::PushBatchRequest batch_;
};

// Reads a message only once the last is staged, so that a LUW of any size takes
// the memory of one.
class UploadStream : public std::enable_shared_from_this<UploadStream> {
 public:
  UploadStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  void ReceiveNext() {
    call_->Receive(Lane::kChange, step_,
                   [self = shared_from_this()](bool received) {
                     self->call_->Require(self->Take(received));
                   });
  }

 private:
  absl::Status Take(bool received) {
    if (!received) {
      return Error(Reason::kInvalidArgument,
                   "the upload ended without a commit, so nothing was stored");
    }
    DQ_TRY(Authorize(call_->caller(), step_));
    if (step_.has_header() && !upload_) {
      DQ_ASSIGN(const auto engine,
                backend_.FindEngine(step_.header().system()));
      DQ_ASSIGN(upload_, engine->BeginUpload(step_.header()));
    } else if (step_.has_records() && upload_) {
      DQ_TRY(upload_->Add(std::move(*step_.mutable_records())));
    } else if (step_.has_commit() && upload_) {
      upload_->Commit(step_.commit(),
                      [call = call_](absl::StatusOr<v1::PushResponse> result) {
                        call->Answer(result);
                      });
      return absl::OkStatus();
    } else {
      return Error(Reason::kInvalidArgument,
                   "an upload is one header, then records, then a commit");
    }
    ReceiveNext();
    return absl::OkStatus();
  }

  const Backend& backend_;
  const CallPtr call_;
  v1::UploadRequest step_;
  std::unique_ptr<Upload> upload_;
};

}  // namespace

void ServePushBatches(const Backend& backend, const CallPtr& call) {
  if (call->Require(RequireRole(call->caller(), {Role::kProducer}))) {
    std::make_shared<BatchStream>(backend, call)->ReceiveNext();
  }
}

void ServeUpload(const Backend& backend, const CallPtr& call) {
  if (call->Require(RequireRole(call->caller(), {Role::kProducer}))) {
    std::make_shared<UploadStream>(backend, call)->ReceiveNext();
  }
}

}  // namespace deltaq::server
