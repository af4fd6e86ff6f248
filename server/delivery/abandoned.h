#pragma once

#include <algorithm>

#include "server/commit/system.h"

namespace deltaq::server {

// Whether a full request may be cancelled before its lifetime ends. Nobody has
// read it for `full_request_patience`, and either its reader has left in the
// middle, or its slot or its disk space `is_needed`.
inline bool IsAbandoned(System& system, const stored::Request& full,
                        absl::Time now, bool is_needed) {
  const RequestId id{full.id()};
  if (full.state() == stored::Request::PREPARING ||
      system.readers().IsBeingRead(id)) {
    return false;
  }
  const std::optional<absl::Time> left =
      full.delivered() ? std::nullopt : system.readers().LastBreak(id);
  return (left || is_needed) &&
         left.value_or(absl::FromUnixMicros(full.update_time())) +
                 system.limits().full_request_patience <=
             now;
}

// Whether this is a temporary subscription that nobody has used for
// `temporary_subscription_patience`.
inline bool IsUnusedTemporary(System& system, const stored::Pointer& pointer,
                              absl::Time now) {
  if (pointer.temporary_since() == 0) {
    return false;
  }
  absl::Time used = absl::FromUnixMicros(pointer.temporary_since());
  for (const stored::Request& full : pointer.fulls()) {
    const RequestId id{full.id()};
    if (full.state() == stored::Request::PREPARING ||
        system.readers().IsBeingRead(id)) {
      return false;
    }
    used = std::max({used, absl::FromUnixMicros(full.update_time()),
                     system.readers().LastBreak(id).value_or(used)});
  }
  return used + system.limits().temporary_subscription_patience <= now;
}

}  // namespace deltaq::server
