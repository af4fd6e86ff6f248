#include "base/try.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

// Receives a message only after the previous one is answered. That keeps the
// stream's LUWs in order, and leaves the waiting ones in the client's memory.
class BatchStream : public std::enable_shared_from_this<BatchStream> {
 public:
  BatchStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  void ReceiveNext() {
    call_->Receive(Pool::kPush, batch_,
                   [self = shared_from_this()](bool received) {
                     if (received) {
                       self->call_->ContinueIfOk(self->Push());
                     } else {
                       self->call_->Finish(absl::OkStatus());
                     }
                   });
  }

 private:
  absl::Status Push() {
    DQ_TRY(Authorize(call_->caller(), batch_));
    DQ_ASSIGN(const auto engine, backend_.systems->Find(batch_.system()));
    engine->PushBatch(
        std::move(batch_), [self = shared_from_this()](
                               absl::StatusOr<v1::PushBatchResponse> result) {
          if (self->call_->ContinueIfOk(result.status())) {
            self->call_->Send(*result, [self] { self->ReceiveNext(); });
          }
        });
    return absl::OkStatus();
  }

  const Backend& backend_;
  const CallPtr call_;
  v1::PushBatchRequest batch_;
};

}  // namespace

void HandlePushBatches(const Backend& backend, const CallPtr& call) {
  if (call->ContinueIfOk(RequireRole(call->caller(), {Role::kProducer}))) {
    std::make_shared<BatchStream>(backend, call)->ReceiveNext();
  }
}

}  // namespace deltaq::server
