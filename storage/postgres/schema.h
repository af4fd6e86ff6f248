#pragma once

#include "absl/status/status.h"
#include "storage/postgres/connection.h"

namespace deltaq::storage::postgres {

// Creates the store's tables and functions unless they exist. Refuses a later
// format, and a copy that has not finished. Upgrades an earlier format.
absl::Status OpenSchema(Connection& connection);

// Returns the statement that marks a store of format 1 as format 2, and leaves
// any other store alone. The upgrade voids every claim and ends every lease.
// From then on, a server of an earlier format can get neither.
Statement UpgradeStatement();

// Creates an empty store that OpenSchema refuses until FinishCopy. Replaces the
// remains of an earlier copy, and refuses any other store. No second copy can
// begin while the connection lasts.
absl::Status BeginCopy(Connection& connection);
absl::Status FinishCopy(Connection& connection);
// Removes the data of a copy that has failed. OpenSchema goes on refusing the
// store, so that no server starts empty in place of the one that was to move.
absl::Status DiscardCopy(Connection& connection);

}  // namespace deltaq::storage::postgres
