#pragma once

// Decides which rows of each table one run reads.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/extract/window.h"
#include "client/pipeline/polled/inventory.h"

namespace deltaq::pipeline::polled {

// What TableMemo::pointer holds.
struct TablePointer {
  // Any other text gives the defaults.
  static TablePointer Parse(const std::string& text);
  std::string ToString() const;

  // A hash of the method and its settings. The rest counts only for those.
  std::string method;
  absl::Time snapshot_time = absl::UnixEpoch();
  // Where the notes or the next window start.
  std::string place;
  // For a generic delta, the largest value of its column.
  std::string largest;
};

// What a run reads of one table.
struct Selection {
  const SourceTable* source;
  // The rows are the table's whole content.
  bool is_whole = false;
  // Why they are, unless that is routine or the table is due for a copy.
  std::string reason;
  // Two statements from their FROM on, which give their rows the alias r. They
  // are the keys to delete and the rows to put, and are empty if there are
  // none.
  std::string deleted;
  std::string rows;
  std::optional<extract::Window> window;
  // The next pointer. A window gives it its place once the rows are read.
  TablePointer pointer;
  // As in UnreadNotes.
  std::function<absl::Status(sql::Connection&)> clear_notes;
  bool needs_triggers = false;
};

struct RunMoment {
  // The source's clock, read before the consistent read began.
  absl::Time source_time;
  // Any table may have been altered since the last run.
  bool was_altered = false;
};

// Returns a selection for each table that may have changed. `inventory` must
// outlive the result. REQUIRES: it holds for the open consistent read.
absl::StatusOr<std::vector<Selection>> SelectRows(const Pipeline& pipeline,
                                                  sql::Connection& database,
                                                  const Inventory& inventory,
                                                  const Tables& known,
                                                  const RunMoment& moment);

// Returns when the first of the tables is due for a snapshot.
absl::Time NextSnapshotTime(const Pipeline& pipeline,
                            const SourceReport& report, const Tables& known);

}  // namespace deltaq::pipeline::polled
