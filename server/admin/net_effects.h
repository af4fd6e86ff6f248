#pragma once

// By how much LUWs and requests change the totals of the key figures. Nothing
// is stored for this: each call adds up the records again.

#include <cstdint>

#include "deltaq/v1/admin.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// The records of a larger LUW or request are not added up.
inline uint64_t MaxSummedBytes(const Limits& limits) {
  return 256 * limits.step_bytes;
}

// Gives each LUW its net effect on all key figures, hidden ones included.
// Returns for how many it has done so: fewer if their totals fill a page, but
// at least one. REQUIRES: the LUWs follow one another in the queue, and only
// the last has more than MaxSummedBytes.
absl::StatusOr<int> AddNetEffects(
    System& system, const Definition& definition,
    google::protobuf::RepeatedPtrField<v1::LuwStatus>& luws);

// Returns the net effect of what a request of the history delivers: its own
// fields, under its own selections. Adds its work to `read_bytes`.
absl::StatusOr<v1::NetEffect> NetEffectOf(System& system,
                                          const stored::Request& request,
                                          uint64_t& read_bytes);

}  // namespace deltaq::server
