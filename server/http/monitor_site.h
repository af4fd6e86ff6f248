#pragma once

#include "server/http/http_server.h"
#include "server/service/call_stream.h"
#include "server/service/service.h"

namespace deltaq::server {

// The routes of the monitor's port. None of them changes anything.
//
//   GET  /, and the page's files   the web monitor
//   POST /api/METHOD               the calls that the web monitor makes
//   GET  /metrics                  figures for Prometheus
//   GET  /healthz, /readyz         liveness and readiness probes
//
// REQUIRES: the arguments outlive the site.
HttpSite MonitorSite(Service& service, Peers& peers);

}  // namespace deltaq::server
