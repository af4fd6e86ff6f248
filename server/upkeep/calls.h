#pragma once

// The work that keeps a source system tidy. Each function lies in the file that
// its comment names.

#include "deltaq/v1/admin.pb.h"
#include "server/commit/system.h"

namespace deltaq::server {

// When Tick last did its rarer work.
struct TickTimes {
  absl::Time clean_up;
  absl::Time expiry = absl::InfinitePast();
};

// tick.cc
absl::Status Tick(System& system, TickTimes& last);
absl::StatusOr<v1::CollectResponse> Collect(System& system,
                                            const v1::CollectRequest& request);

// purge.cc
absl::StatusOr<v1::PurgeResponse> Purge(System& system,
                                        const v1::PurgeRequest& request);

// salvage.cc
absl::StatusOr<v1::PurgeResponse> Salvage(System& system);

}  // namespace deltaq::server
