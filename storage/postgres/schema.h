#pragma once

#include "absl/status/status.h"
#include "storage/postgres/identity.h"
#include "storage/postgres/store_session.h"

namespace deltaq::storage::postgres {

// Creates the store's tables and functions unless they exist. Refuses a later
// format, and a copy that has not finished. Upgrades an earlier format.
absl::Status OpenSchema(StoreSession& session);

// Returns the statement that marks a store of format 1 as format 2, and adds
// the tables that a store lacks. Leaving format 1 voids every claim and ends
// every lease. From then on, a server of that format can get neither.
Statement UpgradeStatement();

absl::StatusOr<bool> HoldsStore(StoreSession& session);
// The id is 0 if there is no store, or one that OpenSchema has yet to upgrade.
absl::StatusOr<Identity> ReadIdentity(StoreSession& session);
// Fails unless the database has this id. With 0, it accepts any store, and
// repeats an upgrade that a failover or a restore has undone.
absl::Status CheckIdentity(StoreSession& session, uint64_t id);
// Creates the store of a cluster's further database. Leaves a store that exists
// as it is. No other store can be created there while the session lasts.
absl::Status CreateInCluster(StoreSession& session, const std::string& name,
                             uint64_t cluster);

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
