#pragma once

// What change pointers keep in the source database:
//
//   deltaq_SOURCE_HASH        the notes: id, missed, the key as k1, k2...
//   deltaq_SOURCE_HASH_state  one row: installation, design, cleared
//
// and the triggers that write the notes. HASH stands for the source system, the
// DataSource and the job.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/extractor.h"
#include "client/extract/relation.h"

namespace deltaq::extract {

// A note without a key says in `missed` what the trigger could not note.
inline constexpr std::string_view kMissedTruncation = "1";
inline constexpr std::string_view kMissedRow = "2";

struct WatchedTable {
  // What the names of our objects start with.
  std::string prefix;
  Relation table;
  // Quoted. The keys are in the order of the key fields, and watched too.
  std::vector<std::string> keys;
  std::vector<std::string> watched;
};

struct Triggers {
  // As statements name them.
  std::string notes;
  std::string state;
  // They create the notes and the triggers.
  std::vector<std::string> statements;
  // The table has all of our triggers, and they are switched on.
  bool in_place = false;
  // Changes when they are switched off and on, in a database that can do so.
  std::string version;
  // Changes that they cannot see.
  std::vector<std::string> warnings;
};

absl::StatusOr<Triggers> SqliteTriggers(sql::Connection& database,
                                        const WatchedTable& watch);
absl::StatusOr<Triggers> PostgresTriggers(sql::Connection& database,
                                          const WatchedTable& watch);

// Statements that remove whichever of our objects exist.
absl::StatusOr<std::vector<std::string>> SqliteRemovals(
    sql::Connection& database, const std::string& prefix);
absl::StatusOr<std::vector<std::string>> PostgresRemovals(
    sql::Connection& database, const std::string& prefix);

absl::Status NotATable(const WatchedTable& watch);

// Reads "<before>A<after>, <before>B<after>".
std::string ListOf(const std::vector<std::string>& items,
                   std::string_view before, std::string_view after = {});
// The notes' column for a key field, which counts from 0.
std::string NoteKey(size_t index);
// "k1, k2" and so on.
std::string NoteKeys(size_t count);

struct Installation {
  Triggers triggers;
  // Random, and new whenever changes may have gone unnoted.
  std::string id;
  // Rises whenever notes are removed.
  int64_t cleared = 0;
};

// Fails unless the triggers are in place as the job needs them.
absl::StatusOr<Installation> FindInstallation(sql::Connection& database,
                                              const Context& context,
                                              const SourceDescription& source);

// Both return whether they changed anything.
absl::StatusOr<bool> InstallTriggers(sql::Connection& database,
                                     const Context& context,
                                     const SourceDescription& source);
absl::StatusOr<bool> UninstallTriggers(sql::Connection& database,
                                       const Context& context);

}  // namespace deltaq::extract
