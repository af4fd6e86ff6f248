#pragma once

#include <memory>

#include "storage/postgres/database.h"
#include "storage/store.h"

namespace deltaq::storage::postgres {

// The Store in the tables of schema.h. Every commit is synced.
std::unique_ptr<Store> NewTableStore(std::shared_ptr<Database> database);

}  // namespace deltaq::storage::postgres
