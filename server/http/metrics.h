#pragma once

#include <string>

#include "server/service/service.h"

namespace deltaq::server {

// Returns the figures of the server and of the source systems that it owns, in
// Prometheus's text format. It leaves out what is not in the caller's scopes.
// Blocks.
// REQUIRES: `caller` came from Service::AuthenticateMonitor.
std::string RenderMetrics(const Service& service, const Caller& caller);

}  // namespace deltaq::server
