#pragma once

// A deleted key keeps a tombstone, so that an older snapshot or a setup does
// not bring it back. Clean-up sweeps those that are as old as purged records.

#include <string>

#include "server/format/row.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Enough of them to be worth a pass over the whole state.
bool WantsSweep(const stored::Queue& queue);

// Sweeps one page of `rest`, and takes that page off it. No copy of the state
// may be running. False at the end.
absl::StatusOr<bool> SweepTombstones(storage::ClaimedStore& store,
                                     storage::KeyRange& rest, size_t step_bytes,
                                     stored::Queue& queue,
                                     storage::WriteBatch& out);

}  // namespace deltaq::server
