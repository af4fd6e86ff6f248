#include <utility>

#include "base/try.h"
#include "fmt/format.h"
#include "server/service/handlers.h"

namespace deltaq::server {
namespace {

// The Open that follows the settling. It always concerns the subscription that
// was authorized, whatever `open` names.
v1::OpenRequest OpenRequestOf(v1::SettleRequest request) {
  v1::OpenRequest open = std::move(*request.mutable_open());
  open.set_system(request.system());
  open.set_subscription(request.subscription());
  open.clear_checkpoint();
  if (request.has_checkpoint()) {
    *open.mutable_checkpoint() = request.checkpoint();
  }
  return open;
}

absl::Status SettleAndOpen(const Backend& backend, const CallPtr& call,
                           v1::SettleRequest request) {
  DQ_ASSIGN(const auto engine, backend.systems->Find(request.system()));
  DQ_ASSIGN(v1::SettleResponse settled, engine->Settle(request));
  // Every load settles, so only the rare rewind is worth an audit line.
  if (settled.has_rewound_from()) {
    call->Audit(fmt::format("rewound_from: {} {}", settled.rewound_from(),
                            request.ShortDebugString()),
                absl::OkStatus());
  }
  if (!request.has_open()) {
    call->Answer<v1::SettleResponse>(std::move(settled));
    return absl::OkStatus();
  }
  OpenWhenReady(
      backend, call, OpenRequestOf(std::move(request)),
      [call, response = std::move(settled)](v1::OpenResponse opened) mutable {
        if (opened.has_request()) {
          response.mutable_request()->Swap(opened.mutable_request());
        }
        call->Answer<v1::SettleResponse>(std::move(response));
      });
  return absl::OkStatus();
}

}  // namespace

void HandleSettle(const Backend& backend, const CallPtr& call) {
  ReceiveRequest<v1::SettleRequest>(
      call, Pool::kChange, [&backend, call](v1::SettleRequest request) {
        call->ContinueIfOk(SettleAndOpen(backend, call, std::move(request)));
      });
}

}  // namespace deltaq::server
