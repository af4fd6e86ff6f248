#pragma once

// ODP over OData v2, as docs/odata.md describes it.

#include "absl/status/status.h"
#include "server/http/gateway_request.h"

namespace deltaq::server::odata {

// Serves a path under /sap.
absl::Status Serve(const GatewayRequest& call);

HttpResponse ErrorResponse(const absl::Status& error);

}  // namespace deltaq::server::odata
