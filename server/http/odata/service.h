#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "deltaq/schema.h"
#include "deltaq/v1/admin.pb.h"
#include "deltaq/v1/consumer.pb.h"
#include "server/http/gateway_request.h"
#include "server/http/json_response.h"

namespace deltaq::server::odata {

// The OData service of one DataSource, as one request finds it.
struct DataService {
  // Finds the DataSource of a service name in any letter case.
  static absl::StatusOr<DataService> Find(const GatewayRequest& call,
                                          const std::string& system,
                                          std::string_view name);

  const v1::DataSource& source() const { return status.source(); }

  // Returns a request to the queue that names this user's subscription.
  template <typename Request>
  Request NewRequest(const std::string& name) const {
    Request request;
    request.set_system(system);
    request.set_subscription(name);
    return request;
  }

  const GatewayRequest& call;
  std::string system;
  v1::SourceStatus status;
  SchemaPtr schema;
  // An absolute URL that ends with a slash.
  std::string root;
  std::string entity_set;
  // This user's subscriptions: for deltas, and a temporary one for full
  // extractions.
  std::string subscription;
  std::string full_subscription;
};

std::string ServiceName(std::string_view source);
std::string EntitySetName(std::string_view source);

// Returns the absolute URL of a DataSource's service, without a last slash.
std::string ServiceUrl(const GatewayRequest& call, const std::string& system,
                       std::string_view source);

// Returns the DataSources that the caller may see, without their fields.
absl::StatusOr<std::vector<v1::DataSource>> ListSources(
    const GatewayRequest& call, const std::string& system);

// Sends {"d": data}.
absl::Status RespondWith(const GatewayRequest& call, const Json& data);

}  // namespace deltaq::server::odata
