#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/http/http_server.h"
#include "server/service/service.h"

namespace deltaq::server {

// Makes a call of the web monitor, with the body of `request` as its message.
// Request and response are in Protobuf's JSON form, whose 64-bit numbers are
// strings and so stay exact in a browser. `done` is called once, on any thread,
// and must not block. Never blocks.
// REQUIRES: `method` takes one message and returns one message.
void StartJsonCall(Service& service, std::string_view method,
                   HttpRequest request,
                   std::function<void(absl::StatusOr<std::string>)> done);

}  // namespace deltaq::server
