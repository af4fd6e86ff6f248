#pragma once

#include <cstdint>
#include <span>

#include "server/log/entries.h"

namespace deltaq::server {

// Zero is no limit.
struct DeltaLimits {
  uint64_t luws = 0;
  uint64_t records = 0;
};

// The position of the LUW after `after` with which the DataSources together
// reach a limit, or `through` if that comes first.
absl::StatusOr<Position> LimitDelta(storage::ClaimedStore& store,
                                    std::span<const SourceId> sources,
                                    Position after, Position through,
                                    DeltaLimits limits);

}  // namespace deltaq::server
