#pragma once

#include "storage/claimed_store.h"

namespace deltaq::server {

// Deletes a bounded part of the ranges that commits have discarded: see
// server/format/discards.h. Returns false if it has found none.
// REQUIRES: one call runs at a time.
absl::StatusOr<bool> DeleteSomeDiscarded(storage::ClaimedStore& store);

}  // namespace deltaq::server
