#pragma once

#include <memory>
#include <string_view>

#include "server/service/call_stream.h"
#include "server/service/service.h"

namespace deltaq::server {

// Starts a call to this server's own service, which treats it like any other.
// REQUIRES: `origin` outlives the result.
std::unique_ptr<CallStream> StartLocalCall(Service& service, Call::Kind kind,
                                           std::string_view method,
                                           const CallStream::Origin& origin);

}  // namespace deltaq::server
