#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/http/odata/service.h"

namespace deltaq::server::odata {

// Serves a page of a full extraction, an init or a delta, as the request's
// query and preferences choose. `delta_token` is the one in the path or the
// query.
absl::Status ServeEntitySet(const DataService& service,
                            const std::optional<std::string>& delta_token);

// Serves the number of records in a full extraction.
absl::Status ServeCount(const DataService& service);

}  // namespace deltaq::server::odata
