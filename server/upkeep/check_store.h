#pragma once

#include "absl/status/status.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Reads every state and every queue of one source system, and compares them
// with the figures that their commits kept. Returns kDamaged if a row or an
// entry is missing or altered. It writes nothing. A state of format 1 has no
// checksum, so only its rows are counted.
// REQUIRES: nothing changes the source system meanwhile.
absl::Status CheckStore(storage::ClaimedStore& store);

}  // namespace deltaq::server
