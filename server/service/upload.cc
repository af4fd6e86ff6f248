#include "base/try.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

// Receives a message only after the previous one is staged, so that a LUW of
// any size needs the memory of one message.
class UploadStream : public std::enable_shared_from_this<UploadStream> {
 public:
  UploadStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  void ReceiveNext() {
    call_->Receive(Pool::kChange, message_,
                   [self = shared_from_this()](bool received) {
                     self->call_->ContinueIfOk(self->HandleMessage(received));
                   });
  }

 private:
  absl::Status HandleMessage(bool received) {
    if (!received) {
      return Error(Reason::kInvalidArgument,
                   "the upload ended without a commit, so nothing was stored");
    }
    DQ_TRY(Authorize(call_->caller(), message_));
    if (message_.has_header() && !upload_) {
      DQ_ASSIGN(const auto engine,
                backend_.systems->Find(message_.header().system()));
      DQ_ASSIGN(upload_, engine->BeginUpload(message_.header()));
    } else if (message_.has_records() && upload_) {
      DQ_TRY(upload_->Add(std::move(*message_.mutable_records())));
    } else if (message_.has_replacement() && upload_) {
      DQ_TRY(upload_->Replace(message_.replacement()));
    } else if (message_.has_kept_rows() && upload_) {
      DQ_TRY(upload_->Keep(std::move(*message_.mutable_kept_rows())));
    } else if (message_.has_commit() && upload_) {
      DQ_TRY(call_->Hold(upload_->held_bytes() + message_.ByteSizeLong()));
      upload_->Commit(message_.commit(),
                      [call = call_](absl::StatusOr<v1::PushResponse> result) {
                        call->Answer(result);
                      });
      return absl::OkStatus();
    } else {
      return Error(Reason::kInvalidArgument,
                   "an upload is one header, then records and replacements, "
                   "then a commit");
    }
    // Clearing it would keep its memory.
    v1::UploadRequest().Swap(&message_);
    if (call_->IsMemoryScarce()) {
      DQ_TRY(upload_->FreeHeldBytes());
    }
    DQ_TRY(call_->Hold(upload_->held_bytes()));
    ReceiveNext();
    return absl::OkStatus();
  }

  const Backend& backend_;
  const CallPtr call_;
  v1::UploadRequest message_;
  std::unique_ptr<Upload> upload_;
};

}  // namespace

void HandleUpload(const Backend& backend, const CallPtr& call) {
  if (call->ContinueIfOk(RequireRole(call->caller(), {Role::kProducer})) &&
      call->ContinueIfOk(call->Hold(0))) {
    std::make_shared<UploadStream>(backend, call)->ReceiveNext();
  }
}

}  // namespace deltaq::server
