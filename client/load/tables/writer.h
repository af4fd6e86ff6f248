#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// Writes one request's records into one table, within the caller's transaction.
// Until Finish, the connection is the writer's alone.
class Writer {
 public:
  virtual ~Writer() = default;

  virtual absl::Status Append(const RecordBatch& records,
                              const Origin& origin) = 0;

  // In these two, no key occurs twice.
  virtual absl::Status Delete(const RecordBatch& keys) = 0;
  virtual absl::Status Upsert(const RecordBatch& records) = 0;

  virtual absl::Status Finish() { return absl::OkStatus(); }
};

// A statement for each row, in plain SQL, with the sums done by us. It suits
// SQLite, whose own sums are not exact, and databases that we do not know.
std::unique_ptr<Writer> RowWriter(sql::Connection& db, const Layout& layout);

// Many rows a statement, with the upsert of PostgreSQL or MariaDB.
std::unique_ptr<Writer> ValuesWriter(sql::Connection& db, const Layout& layout);

// COPY, straight into the table or into a staging table that is then merged.
std::unique_ptr<Writer> CopyWriter(sql::Connection& db, const Layout& layout);

}  // namespace deltaq::load
