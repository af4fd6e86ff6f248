#pragma once

#include <cstdint>

#include "absl/time/time.h"
#include "deltaq/v1/admin.pb.h"
#include "model/wire/wire.h"

namespace deltaq::server {

// The time that a listing asks for. It is compared with stored times, which are
// microseconds.
struct Period {
  explicit Period(const v1::TimeRange& range)
      : since(range.has_since() ? FromWire(range.since())
                                : absl::InfinitePast()),
        until(range.has_until() ? FromWire(range.until())
                                : absl::InfiniteFuture()) {}

  bool HasEndedAt(int64_t micros) const {
    return absl::FromUnixMicros(micros) >= until;
  }
  bool Contains(int64_t micros) const {
    return absl::FromUnixMicros(micros) >= since && !HasEndedAt(micros);
  }

  absl::Time since;
  absl::Time until;
};

}  // namespace deltaq::server
