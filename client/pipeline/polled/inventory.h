#pragma once

// Decides how each table of a polled source is read.

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/polled/catalog.h"
#include "client/pipeline/polled/notes.h"

namespace deltaq::pipeline::polled {

// What the source has at one moment. It holds until the catalog changes.
struct Inventory {
  // Whether a run would install or drop any triggers.
  bool needs_trigger_changes() const;

  SourceReport report;
  // One entry for each table whose method is change pointers.
  std::map<TableName, std::unique_ptr<TableNotes>> notes;
  // The prefixes of triggers and notes that no table needs any more.
  std::vector<std::string> stale_prefixes;
};

// Changes nothing. `catalog` must belong to `database`.
absl::StatusOr<Inventory> TakeInventory(const Context& context,
                                        sql::Connection& database,
                                        Catalog& catalog, const Tables& known);

// Returns the longest time between two snapshots of the table.
absl::Duration SnapshotInterval(const Pipeline& pipeline,
                                const SourceTable& table);

}  // namespace deltaq::pipeline::polled
