#pragma once

#include <memory>

#include "storage/postgres/session_pool.h"
#include "storage/store.h"

namespace deltaq::storage::postgres {

// Returns a Store that keeps each area in a table: deltaq.catalog, deltaq.log
// and deltaq.rows. It syncs every commit, also one that is kDeferred.
// REQUIRES: OpenSchema or BeginCopy has succeeded.
std::unique_ptr<Store> NewTableStore(std::shared_ptr<SessionPool> pool);

}  // namespace deltaq::storage::postgres
