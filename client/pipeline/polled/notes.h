#pragma once

// A pipeline's change pointers. Each table has the triggers of an extractor
// (client/extract/triggers.h), and a table of notes of its own.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/triggers.h"
#include "client/pipeline/context.h"
#include "client/pipeline/polled/catalog.h"

namespace deltaq::pipeline::polled {

// What one consistent read finds in a table's notes.
struct UnreadNotes {
  // Why the notes may not name every row that has changed, or empty.
  std::string gap;
  // What a FROM clause calls the unread notes. Empty if there are none.
  std::string notes;
  // Where the next run starts. Empty if the triggers need installing again.
  std::string pointer;
  // If set, call it on another connection once `pointer` is stored.
  std::function<absl::Status(sql::Connection&)> clear;
};

// The triggers and notes of one table. Each `database` is the source.
class TableNotes {
 public:
  // Looks at what the database has. The result holds until its catalog changes.
  // REQUIRES: the dialect has triggers, and the table has a key.
  static absl::StatusOr<std::unique_ptr<TableNotes>> Find(
      sql::Connection& database, const Context& context,
      const CatalogTable& table);

  virtual ~TableNotes() = default;

  virtual const extract::WatchedTable& watch() const = 0;
  virtual bool is_installed() const = 0;

  // Replaces whatever is there. REQUIRES: a write transaction is open.
  virtual absl::Status Install(sql::Connection& database) const = 0;

  // Returns a cheap SQL condition. It holds only if Read would find nothing.
  virtual std::string IsQuiet(const std::string& pointer) const = 0;

  // `pointer` is the last run's, or any other text if there is none.
  // `was_altered` says that any table may have been altered since that run. A
  // key that no field can hold is an INVALID_RECORD. REQUIRES: is_installed().
  virtual absl::StatusOr<UnreadNotes> Read(sql::Connection& database,
                                           const std::string& pointer,
                                           bool was_altered) const = 0;
};

// Each is in a file of its own.
absl::StatusOr<std::unique_ptr<TableNotes>> FindSqliteNotes(
    sql::Connection& database, extract::WatchedTable watch,
    const SourceTable& table);
absl::StatusOr<std::unique_ptr<TableNotes>> FindPostgresNotes(
    sql::Connection& database, extract::WatchedTable watch);

// Returns the WatchedTable::prefix of each table that has, or has had, triggers
// of this pipeline which are not all removed.
absl::StatusOr<std::vector<std::string>> ListNotePrefixes(
    sql::Connection& database, const Context& context);

// Runs `change` in a write transaction that waits only briefly for a lock. It
// tries again for up to `patience`, and then fails as busy.
// REQUIRES: the dialect has triggers.
absl::Status ChangeTriggers(sql::Connection& database, absl::Duration patience,
                            const std::function<absl::Status()>& change);

// Drops the triggers and tables that have the prefix, with ChangeTriggers.
absl::Status DropNotes(sql::Connection& database, const std::string& prefix,
                       absl::Duration patience);

}  // namespace deltaq::pipeline::polled
