#pragma once

#include <memory>

#include "storage/leases.h"
#include "storage/postgres/database.h"

namespace deltaq::storage::postgres {

// The Leases in the tables of schema.h, timed by the database's clock. Leaving
// makes the Database lose its patience.
std::unique_ptr<Leases> NewTableLeases(std::shared_ptr<Database> database);

}  // namespace deltaq::storage::postgres
