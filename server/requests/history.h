#pragma once

#include "deltaq/ids.h"
#include "server/format/stored.pb.h"
#include "storage/claimed_store.h"

namespace deltaq::server {

// One of the subscription's latest requests, without its parts.
absl::StatusOr<stored::Request> FindInHistory(storage::ClaimedStore& store,
                                              const stored::Pointer& pointer,
                                              RequestId id);

}  // namespace deltaq::server
