#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/cluster/changed_keys.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// Gives each of the keys the value in `target` that it has in `source`, or
// deletes it. It works in short steps, and reads each back. A key that changes
// meanwhile may get its old value or its new one. Returns the bytes written.
absl::StatusOr<uint64_t> CopyKeys(const ChangedKeys& keys,
                                  storage::ClaimedStore& source,
                                  storage::ClaimedStore& target);

}  // namespace deltaq::server
