#pragma once

// Change pointers keep two tables in the source database:
//
//   deltaq_SOURCE_HASH        The notes. A trigger adds one for each change,
//                             with the row's key in the columns k1, k2...
//   deltaq_SOURCE_HASH_state  One row that identifies the installation.
//
// HASH stands for the source system, the DataSource and the job. This header is
// the SQL that differs between databases. installation.h builds on it.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/extract/relation.h"

namespace deltaq::extract {

// A note without a key has one of these reasons in its column `missed`.
inline constexpr std::string_view kMissedTruncation = "1";
inline constexpr std::string_view kMissedRow = "2";

// The longest that we wait for a lock. The application's writes may be waiting
// behind us.
inline constexpr absl::Duration kLockWait = absl::Milliseconds(200);

// The table that gets the triggers.
struct WatchedTable {
  // The names of our tables, triggers and functions start with this.
  std::string prefix;
  Relation table;
  // Quoted column names, in the order of the key fields.
  std::vector<std::string> keys;
  // Quoted names of the columns whose changes are noted, keys included. If it
  // is empty, every update is noted, and the triggers name no other column.
  std::vector<std::string> watched;
  // The table is read together with others, and without the children that
  // inherit from it. Its partitions still belong to it.
  bool is_one_of_many = false;
};

// Changes that the triggers cannot see, so that every run must be a snapshot.
struct BlindSpot {
  std::string description;
  bool fixed_by_install = false;
};

// What a database has of a job's triggers.
struct TriggerStatus {
  // Our two tables, as statements name them.
  std::string notes_table;
  std::string state_table;
  // The watched table has all of our triggers, and they are enabled.
  bool enabled = false;
  // A hash of the triggers that the job needs. The state table holds the same
  // hash as long as exactly those are installed and were never disabled.
  std::string design;
  // The hash that the first release stored for this job, if its triggers
  // differed from today's.
  std::string legacy_design;
  // A sentence on what is wrong with those triggers.
  std::string_view legacy_faults;
  std::vector<BlindSpot> blind_spots;
  // What --install tells the user about the triggers' limits.
  std::vector<std::string> warnings;
};

// The notes that one consistent read has seen.
struct Notes {
  bool any = false;
  // A trigger could not note some keys, so the run must be a snapshot.
  bool incomplete = false;
  bool truncated = false;
  // A statement that deletes exactly these notes. It runs once for every
  // `removal_width` of `removal_arguments`.
  std::string removal;
  size_t removal_width = 0;
  std::vector<std::string> removal_arguments;
};

// Two statements from their FROM on. Each gives its rows the alias r.
struct NotedRows {
  // The noted keys that have no row, under the names of the key columns.
  std::string deleted;
  // The rows whose keys were noted.
  std::string present;
};

// Hashes of what the catalog says about the data. When one changes, values may
// have changed without a trigger firing.
struct CatalogHashes {
  // Types, enum labels, views, functions, policies and triggers.
  std::string definitions;
  // Which partitions and child tables exist, and when each was last truncated.
  std::string partitions;
};

// One database's way to do change pointers. It has no state.
class TriggerDialect {
 public:
  virtual ~TriggerDialect() = default;

  // Makes the open transaction fail as busy once it has waited for kLockWait.
  virtual absl::Status LimitLockWait(sql::Connection& database) const = 0;

  // Fails if the watched relation cannot have triggers.
  virtual absl::StatusOr<TriggerStatus> Inspect(
      sql::Connection& database, const WatchedTable& watch) const = 0;

  // Creates the triggers and both tables. The state table stays empty.
  // REQUIRES: none of them exists.
  virtual absl::Status Create(sql::Connection& database,
                              const WatchedTable& watch) const = 0;

  // Returns the statements that drop whichever of our objects exist.
  virtual absl::StatusOr<std::vector<std::string>> DropStatements(
      sql::Connection& database, const std::string& prefix) const = 0;

  // Returns the prefixes that begin with `stem` and have any of our objects.
  // REQUIRES: all prefixes with this stem are `length` characters long.
  virtual absl::StatusOr<std::vector<std::string>> ListPrefixes(
      sql::Connection& database, const std::string& stem,
      size_t length) const = 0;

  // `legacy` says that the first release installed the triggers.
  virtual absl::StatusOr<Notes> ReadNotes(sql::Connection& database,
                                          const std::string& notes_table,
                                          bool legacy) const = 0;

  // `keys` are the quoted names of the key columns in `rows`.
  virtual absl::StatusOr<NotedRows> SelectNotedRows(
      sql::Connection& database, const WatchedTable& watch,
      const std::string& notes_table, const Relation& rows,
      const std::vector<std::string>& keys) const = 0;

  // `columns` are the quoted names of the columns of `rows` that fill fields.
  // REQUIRES: the open transaction has looked up `rows` and read the notes.
  virtual absl::StatusOr<CatalogHashes> HashCatalog(
      sql::Connection& database, const WatchedTable& watch,
      const Relation& rows, const std::vector<std::string>& columns) const = 0;
};

const TriggerDialect& SqliteTriggers();
const TriggerDialect& PostgresTriggers();

// Returns the statements that create SQLite's triggers with notes that no
// reader removes, because a write of ours could fail the application's next
// one. The newest `kept` notes stay, and there is no state table. Each note has
// a rising `id` and a random `token`.
absl::StatusOr<std::vector<std::string>> SqliteRingStatements(
    sql::Connection& database, const WatchedTable& watch, int64_t kept);

// The rest is shared by the dialects.

// Returns twelve hex digits. They are stored, so the function must not change.
std::string ShortHash(std::string_view text);

// Returns the TriggerStatus::design of the triggers that `statements` create.
// `version` is whatever changes when they are disabled and enabled again.
std::string HashDesign(const std::vector<std::string>& statements,
                       std::string_view version);

// Creates the state table. Its row gets the design as a default, so that the
// row can be put back after a crash has emptied the table.
absl::Status CreateStateTable(sql::Connection& database,
                              const TriggerStatus& status);

// Reads notes that have a rising number in the column `id`.
absl::StatusOr<Notes> ReadNumberedNotes(sql::Connection& database,
                                        const std::string& notes_table);

// Returns the application's triggers on a SQLite table of which this is true.
inline constexpr std::string_view kSkipsOurTriggers =
    "can skip our triggers with RAISE(IGNORE) or RAISE(FAIL)";
absl::StatusOr<std::vector<std::string>> FindSkippingTriggers(
    sql::Connection& database, std::string_view table);

absl::Status NotATable(const WatchedTable& watch);

// Returns "<before>A<after>, <before>B<after>".
std::string ListOf(const std::vector<std::string>& items,
                   std::string_view before, std::string_view after = {});

// Returns the names of the notes' key columns: k1, k2 and so on.
std::vector<std::string> NoteKeys(const WatchedTable& watch);

// Returns a condition that holds for the notes that have a key.
std::string NoteHasKey(const WatchedTable& watch);

}  // namespace deltaq::extract
