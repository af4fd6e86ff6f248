#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "server/http/gateway_request.h"

namespace deltaq::server::odata {

// Serves SAP's catalog service, which lists a service for each DataSource.
// `path` is what follows the service's root.
absl::Status ServeCatalog(const GatewayRequest& call, const std::string& system,
                          std::span<const std::string> path);

}  // namespace deltaq::server::odata
