#pragma once

// Changes a batch of rows in PostgreSQL with one statement, which gets each
// column as an array. Unlike a staging table, that leaves the catalog alone.

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// REQUIRES: no key occurs twice in the batch, which has passed CheckRecords.
absl::Status UpsertFromArrays(sql::Connection& db, const Layout& layout,
                              const RecordBatch& records);
absl::Status DeleteFromArrays(sql::Connection& db, const Layout& layout,
                              const RecordBatch& keys);

}  // namespace deltaq::load
