#pragma once

#include <string>

#include "server/access/caller.h"
#include "server/monitor/monitor.h"

namespace deltaq::server {

// In Prometheus's text format: the server's own figures, and those of the
// source systems that it owns, as far as the caller's scopes cover them.
// Blocks.
std::string RenderMetrics(const Monitored& monitored, const Caller& caller);

}  // namespace deltaq::server
