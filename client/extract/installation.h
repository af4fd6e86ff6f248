#pragma once

// Installs, finds and removes the triggers of a job with change pointers.

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "client/extract/extractor.h"
#include "client/extract/triggers.h"

namespace deltaq::extract {

// The triggers that a database has for one job.
struct Installation {
  const TriggerDialect* dialect = nullptr;
  WatchedTable watch;
  TriggerStatus status;
  // The first release installed them, and today's triggers differ.
  bool legacy = false;
  // A random id. It is new after --install, and after the notes were lost.
  std::string id;
  // A counter that rises whenever notes are removed.
  int64_t cleared = 0;
};

// Fails unless the triggers are installed as the job needs them.
// REQUIRES: a transaction is open, and the caller commits it before using `id`.
absl::StatusOr<Installation> FindInstallation(sql::Connection& database,
                                              const Context& context,
                                              const SourceDescription& source);

// The next three never make the application wait for more than a moment. If a
// lock is taken, they let go of their own and try again.

// Installs the triggers, or replaces outdated ones. Returns false if there was
// nothing to do.
absl::StatusOr<bool> InstallTriggers(sql::Connection& database,
                                     const Context& context,
                                     const SourceDescription& source);

// Drops the triggers and our tables. Returns false if there were none.
absl::StatusOr<bool> UninstallTriggers(sql::Connection& database,
                                       const Context& context);

// Deletes `notes`, and raises the installation's counter to `cleared`. Does
// nothing if a later run has raised it that far, or --install has run since.
absl::Status ClearNotes(sql::Connection& database,
                        const Installation& installation, const Notes& notes,
                        int64_t cleared);

// The rest also serves triggers that belong to no job file.

// Sets found.id, which is empty unless the state table names today's or the
// legacy design, and found.cleared. Returns false if that table is empty.
// REQUIRES: found.status.enabled.
absl::StatusOr<bool> ReadState(sql::Connection& database, Installation& found);

// Drops whichever objects the prefix has. Returns false if it has none.
absl::StatusOr<bool> DropObjects(sql::Connection& database,
                                 const TriggerDialect& dialect,
                                 const std::string& prefix);

// Creates the triggers and our tables, in place of any that exist.
absl::Status ReplaceObjects(sql::Connection& database,
                            const Installation& found);

// Runs `work` in a write transaction that waits only briefly for each lock.
// While it fails as busy, it is rolled back and run again, for up to `limit`.
absl::Status RetryWhileLocked(sql::Connection& database,
                              const TriggerDialect& dialect,
                              absl::Duration limit,
                              const std::function<absl::Status()>& work,
                              const std::function<void()>& on_retry);

}  // namespace deltaq::extract
