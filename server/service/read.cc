#include "base/try.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

// Asks the engine for a package only after the previous one is written, because
// the answer may be the end of the request, which marks it as delivered.
// Meanwhile the client works on what the connection has buffered. A client that
// stops reading holds no thread, and a long read takes turns with the others.
class ReadStream : public std::enable_shared_from_this<ReadStream> {
 public:
  ReadStream(const Backend& backend, CallPtr call)
      : backend_(backend), call_(std::move(call)) {}

  ~ReadStream() {
    if (delivery_ && call_->dropped()) {
      delivery_->Suspend();
    }
  }

  absl::Status Start(const v1::ReadRequest& request) {
    DQ_ASSIGN(const auto engine, backend_.systems->Find(request.system()));
    subscription_ = request.subscription();
    DQ_ASSIGN(delivery_, engine->Read(request));
    SendNext();
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::optional<v1::ReadResponse>> NextPackage() {
    DQ_ASSIGN(std::optional<v1::ReadResponse> package, delivery_->Next());
    if (!package) {
      return package;
    }
    if (package->has_records()) {
      DQ_TRY(CheckMayReceive(call_->caller(), subscription_,
                             package->records().source()));
    }
    const size_t bytes = package->ByteSizeLong();
    if (package->has_records() && call_->IsMemoryScarce()) {
      delivery_->FreeHeldBytes();
    }
    DQ_TRY(call_->Hold(bytes + delivery_->held_bytes()));
    return package;
  }

  void SendNext() {
    if (call_->finished()) {
      return;
    }
    const auto package = NextPackage();
    if (!package.ok() || !package->has_value()) {
      // This comes first, so that the client's next Open finds no reader.
      delivery_.reset();
      call_->Finish(package.status());
    } else if ((*package)->has_records() || (*package)->has_request()) {
      call_->Send(**package, [self = shared_from_this()] { self->PostNext(); });
    } else {
      PostNext();
    }
  }

  void PostNext() {
    backend_.threads->Post(Pool::kChange,
                           [self = shared_from_this()] { self->SendNext(); });
  }

  const Backend& backend_;
  const CallPtr call_;
  std::string subscription_;
  std::unique_ptr<Delivery> delivery_;
};

}  // namespace

void HandleRead(const Backend& backend, const CallPtr& call) {
  ReceiveRequest<v1::ReadRequest>(
      call, Pool::kChange, [&backend, call](const v1::ReadRequest& request) {
        call->ContinueIfOk(
            std::make_shared<ReadStream>(backend, call)->Start(request));
      });
}

}  // namespace deltaq::server
