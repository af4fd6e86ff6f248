#pragma once

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "server/cluster/databases.h"

namespace deltaq::server {

// Until `stop`, does what interrupted work has left to do in one database. It
// completes the list of databases, finishes or undoes moves, and deletes the
// keys that they have left behind. Every server does that, and `address` is
// this one's. Failures go to the log.
void RunUpkeep(const Databases& databases, Database& database,
               const std::string& address, const std::stop_token& stop);

// Finishes or undoes the move of `system` into `database` that the latest
// roster shows, if there is one and it has been decided. Blocks.
absl::Status SettleArrival(const Databases& databases, Database& database,
                           const std::string& system);

}  // namespace deltaq::server
