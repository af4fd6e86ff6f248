#pragma once

// The JSON routes, which openapi.json describes.

#include "absl/status/status.h"
#include "server/http/gateway_request.h"

namespace deltaq::server {

absl::Status ServeJsonRoute(const GatewayRequest& call);

HttpResponse JsonError(unsigned status, const absl::Status& error);

// The routes, by the file that has them. In each path, the third segment is the
// name of a DataSource or a subscription, and the fifth is a request's id.

// push_route.cc
absl::Status PostRecords(const GatewayRequest& call);

// definition_routes.cc
absl::Status GetSource(const GatewayRequest& call);
absl::Status PutSource(const GatewayRequest& call);
absl::Status PutSubscription(const GatewayRequest& call);

// pull_routes.cc
absl::Status GetSubscription(const GatewayRequest& call);
absl::Status PostRequest(const GatewayRequest& call);
absl::Status GetRecords(const GatewayRequest& call);
absl::Status PostAcknowledge(const GatewayRequest& call);
absl::Status PostFail(const GatewayRequest& call);
absl::Status PostReset(const GatewayRequest& call);

// Returns the Idempotency-Key header without its quotes, or nothing.
absl::StatusOr<std::string> IdempotencyKeyOf(const HttpRequest& request);

}  // namespace deltaq::server
