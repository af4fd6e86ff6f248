#pragma once

#include "absl/status/status.h"
#include "storage/postgres/store_session.h"

namespace deltaq::storage::postgres {

// Creates the store's tables and functions unless they exist. Refuses a later
// format, and a copy that has not finished. Upgrades an earlier format.
absl::Status OpenSchema(StoreSession& session);

// Returns the statement that marks a store of format 1 as format 2, and leaves
// any other store alone. The upgrade voids every claim and ends every lease.
// From then on, a server of an earlier format can get neither.
Statement UpgradeStatement();

// Creates an empty store that OpenSchema refuses until FinishCopy. Replaces an
// unfinished copy, and refuses any other store. No second copy can begin while
// the session lasts.
absl::Status BeginCopy(StoreSession& session);
// Marks the copy as complete, so that servers can open it.
absl::Status FinishCopy(StoreSession& session);
// Removes the data of a copy that has failed. OpenSchema goes on refusing the
// store, so that no server starts empty in place of the one that was to move.
absl::Status DiscardCopy(StoreSession& session);

}  // namespace deltaq::storage::postgres
