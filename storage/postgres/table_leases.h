#pragma once

#include <memory>

#include "storage/leases.h"
#include "storage/postgres/session_pool.h"

namespace deltaq::storage::postgres {

// Returns Leases that live in the tables deltaq.servers and deltaq.owners, and
// run by the database's clock. Their Leave also calls the pool's BeginShutdown.
// REQUIRES: OpenSchema has succeeded.
std::unique_ptr<Leases> NewTableLeases(std::shared_ptr<SessionPool> pool);

}  // namespace deltaq::storage::postgres
