#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/load/tables/layout.h"
#include "client/sql/connection.h"

namespace deltaq::load {

// Writes one request's records into one table, within the caller's transaction.
// Until Finish, others may use the connection only right after Pause.
class Writer {
 public:
  virtual ~Writer() = default;

  // Inserts the records into a table without a key.
  virtual absl::Status Append(const RecordBatch& records,
                              const Origin& origin) = 0;

  // These change a table with a key. REQUIRES: no key occurs twice in the
  // batch.
  virtual absl::Status Delete(const RecordBatch& keys) = 0;
  virtual absl::Status Upsert(const RecordBatch& records) = 0;
  // The same, for records whose keys the table most likely lacks.
  virtual absl::Status UpsertNew(const RecordBatch& records) {
    return Upsert(records);
  }

  virtual absl::Status Pause() { return absl::OkStatus(); }
  virtual absl::Status Finish() { return Pause(); }
};

// Writes each row with its own statements, and computes sums itself. It suits
// SQLite, whose sums are not exact, unknown databases, and tables that hide
// conflicts (see sql::TableInfo).
std::unique_ptr<Writer> RowWriter(sql::Connection& db, const Layout& layout,
                                  bool hides_conflicts);

// Writes many rows with each statement. REQUIRES: the dialect has an upsert.
std::unique_ptr<Writer> ValuesWriter(sql::Connection& db, const Layout& layout);

// Writes with COPY the rows that are new, and others with one
// statement for each batch. REQUIRES: db.can_copy().
std::unique_ptr<Writer> CopyWriter(sql::Connection& db, const Layout& layout);

// Returns the fastest of these that suits the table.
inline std::unique_ptr<Writer> WriterFor(sql::Connection& db,
                                         const Layout& layout,
                                         bool hides_conflicts) {
  // Where the upsert hides conflicts, the plain INSERT of a cube does not.
  if (!db.dialect().traits().has_upsert ||
      (hides_conflicts && HasKey(layout.kind))) {
    return RowWriter(db, layout, hides_conflicts);
  }
  return db.can_copy() ? CopyWriter(db, layout) : ValuesWriter(db, layout);
}

}  // namespace deltaq::load
