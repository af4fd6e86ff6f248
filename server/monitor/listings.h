#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/access/caller.h"
#include "server/monitor/monitor.h"

namespace deltaq::server {

// Makes one of the Admin service's calls that change nothing, under the same
// permissions. Request and answer are in Protobuf's JSON form, whose 64-bit
// numbers are strings and so stay exact in a browser. Blocks.
absl::StatusOr<std::string> CallAsJson(const Monitored& monitored,
                                       const Caller& caller,
                                       std::string_view method,
                                       const std::string& request);

}  // namespace deltaq::server
