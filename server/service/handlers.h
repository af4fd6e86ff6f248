#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "deltaq/errors.h"
#include "server/access/permissions.h"
#include "server/cluster/systems.h"
#include "server/service/backend.h"
#include "server/service/call.h"
#include "server/service/quotas.h"

// The handlers of the service's methods, and what they share. Transports do not
// include this file.

namespace deltaq::server {

// Starts the work on an admitted call, and never blocks. It must Authorize each
// message that it receives.
using Handler = std::function<void(const Backend&, const CallPtr&)>;

// How one method is served.
struct Route {
  std::string_view method;
  Handler handler;
  Quota quota = Quota::kCalls;
};

// The result lives until the process ends.
// REQUIRES: `method` is a method of one of the three services.
const Route& RouteOf(std::string_view method);

// The handlers of the methods that stream or wait. Each is in the file of its
// method's name.
void HandlePushBatches(const Backend& backend, const CallPtr& call);
void HandleUpload(const Backend& backend, const CallPtr& call);
void HandleServeExtractor(const Backend& backend, const CallPtr& call);
void HandleOpen(const Backend& backend, const CallPtr& call);
void HandleSettle(const Backend& backend, const CallPtr& call);
void HandleRead(const Backend& backend, const CallPtr& call);
void HandleListProblems(const Backend& backend, const CallPtr& call);

// Returns OK if the server can take every call, and otherwise the cause.
absl::Status CheckReady(const Backend& backend);

// Returns the problems of this server and its store, in list_problems.cc.
std::vector<v1::Problem> FindOwnProblems(const Backend& backend,
                                         const Caller& caller);

// The methods that concern the whole server, in admin.cc. DescribeServer never
// fails or blocks.
absl::StatusOr<v1::ApplySourceResponse> ApplySource(
    const Backend& backend, const v1::ApplySourceRequest& request);
absl::StatusOr<v1::BackupResponse> Backup(const Backend& backend,
                                          const v1::BackupRequest& request);
absl::StatusOr<v1::AddDatabaseResponse> AddDatabase(
    const Backend& backend, const v1::AddDatabaseRequest& request);
absl::StatusOr<v1::MoveSystemResponse> MoveSystem(
    const Backend& backend, const v1::MoveSystemRequest& request);
absl::StatusOr<v1::DescribeServerResponse> DescribeServer(
    const Backend& backend, const v1::DescribeServerRequest& request);

// Does the work of Open for `call`: runs the attached extractors, opens a
// request, and waits for records if the request asks for that. On success it
// passes the response to `opened`, which must end the call without blocking. On
// failure it ends the call itself. Blocks.
// REQUIRES: the caller is authorized for the subscription.
void OpenWhenReady(const Backend& backend, const CallPtr& call,
                   v1::OpenRequest request,
                   std::function<void(v1::OpenResponse)> opened);

// Receives a call's only message and authorizes it. Then it calls `then` on a
// thread of `pool`, or ends the call with the refusal.
template <typename Request>
void ReceiveRequest(const CallPtr& call, Pool pool,
                    std::function<void(Request)> then) {
  if (!call->ContinueIfOk(RequireRoleFor<Request>(call->caller()))) {
    return;
  }
  auto request = std::make_shared<Request>();
  call->Receive(
      pool, *request, [call, request, then = std::move(then)](bool received) {
        if (call->ContinueIfOk(received
                                   ? Authorize(call->caller(), *request)
                                   : Error(Reason::kInvalidArgument,
                                           "the call carried no request"))) {
          then(std::move(*request));
        }
      });
}

}  // namespace deltaq::server
