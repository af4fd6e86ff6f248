#pragma once

#include "server/http/http_server.h"
#include "server/service/call_stream.h"
#include "server/service/service.h"

namespace deltaq::server {

// The routes of the gateway's port: JSON under /v1, and ODP over OData under
// /sap. REQUIRES: the arguments outlive the site.
HttpSite GatewaySite(Service& service, Peers& peers);

}  // namespace deltaq::server
