#pragma once

#include "server/http/http_server.h"
#include "server/service/service.h"

namespace deltaq::server {

// Returns the handler for the server's HTTP routes. None of them changes
// anything.
//
//   GET  /, and the page's files   the web monitor
//   POST /api/METHOD               the calls that the web monitor makes
//   GET  /metrics                  figures for Prometheus
//   GET  /healthz, /readyz         liveness and readiness probes
//
// REQUIRES: `service` outlives the handler.
HttpHandler HttpRoutes(Service& service);

}  // namespace deltaq::server
