#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "deltaq/errors.h"
#include "server/access/permissions.h"
#include "server/rpc/backend.h"
#include "server/rpc/call.h"

namespace deltaq::server {

// How one RPC is served.
struct Route {
  // The limit that its calls count against.
  enum class Quota : uint8_t { kCalls, kStreams, kReads };

  // Starts the work, and never blocks.
  std::function<void(const Backend&, const CallPtr&)> serve;
  Quota quota = Quota::kCalls;
};

// `method` is the name of an RPC of any of the three services.
const Route& RouteOf(std::string_view method);

// The RPCs that are more than one call to an engine.
void ServePushBatches(const Backend& backend, const CallPtr& call);
void ServeUpload(const Backend& backend, const CallPtr& call);
void ServeExtractor(const Backend& backend, const CallPtr& call);
void ServeOpen(const Backend& backend, const CallPtr& call);
void ServeRead(const Backend& backend, const CallPtr& call);

// Calls `then` on the lane with a call's first message, if the caller may make
// that request.
template <typename Request>
void ReceiveRequest(const CallPtr& call, Lane lane,
                    std::function<void(Request)> then) {
  auto request = std::make_shared<Request>();
  call->Receive(
      lane, *request, [call, request, then = std::move(then)](bool received) {
        if (call->Require(received ? Authorize(call->caller(), *request)
                                   : Error(Reason::kInvalidArgument,
                                           "the call carried no request"))) {
          then(std::move(*request));
        }
      });
}

}  // namespace deltaq::server
