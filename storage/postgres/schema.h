#pragma once

#include "absl/status/status.h"
#include "storage/postgres/connection.h"

namespace deltaq::storage::postgres {

// Creates the store's tables and functions unless they exist. Refuses a later
// format, and a copy that has not finished.
absl::Status OpenSchema(Connection& connection);

// Creates an empty store that OpenSchema refuses until FinishCopy. Replaces the
// remains of an earlier copy, and refuses any other store. No second copy can
// begin while the connection lasts.
absl::Status BeginCopy(Connection& connection);
absl::Status FinishCopy(Connection& connection);

}  // namespace deltaq::storage::postgres
