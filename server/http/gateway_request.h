#pragma once

#include <string>
#include <vector>

#include "server/access/caller.h"
#include "server/http/exchange.h"
#include "server/http/service_client.h"
#include "server/http/url.h"

namespace deltaq::server {

// An authenticated request to the gateway, as its JSON and OData routes get it.
// A route either sends the response, or returns the error for it.
struct GatewayRequest {
  HttpExchange& exchange;
  ServiceClient& client;
  const Caller& caller;
  // From Basic authentication, if that was used.
  std::string user;
  std::vector<std::string> path;
  Query query;
};

}  // namespace deltaq::server
