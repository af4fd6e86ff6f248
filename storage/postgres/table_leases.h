#pragma once

#include <memory>

#include "storage/leases.h"
#include "storage/postgres/session_pool.h"

namespace deltaq::storage::postgres {

// Returns Leases that live in the tables deltaq.servers and deltaq.owners, and
// run by the database's clock. They fail while the pool leads to a database
// that does not pass CheckIdentity.
std::unique_ptr<Leases> NewTableLeases(std::shared_ptr<SessionPool> pool,
                                       uint64_t database_id);

}  // namespace deltaq::storage::postgres
