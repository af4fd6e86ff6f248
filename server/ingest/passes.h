#pragma once

// What becomes of an upload's staged records once their DataSource is locked.
// Each function does no I/O, and refuses a DataSource that cannot take the LUW.

#include "server/ingest/large_luw.h"
#include "server/state/snapshot.h"

namespace deltaq::server {

// One DataSource's rows of a snapshot or setup. They are staged in one of two
// ways.
struct UploadedContent {
  // Ready to be merged with the state.
  StagedContent by_key;
  // As they came, if the state was blank then. That is all a first fill needs.
  std::optional<SegmentWriter> in_order;
  // Of a snapshot. Null if it keeps no row that it lacks.
  std::shared_ptr<KeptKeys> kept;
};

// Completes changes against the state. Returns null for a plain queue.
PlannedPass CompletionPass(System& system, const Source& source,
                           stored::Segment records);

// Deletes every row, and then completes changes against the empty state.
// Nothing of the DataSource is staged under `nothing`.
PlannedPass TruncationPass(System& system, const Source& source,
                           StagingId nothing, stored::Segment records);

// Merges a snapshot with the state. `base` counts, not the snapshot's `since`.
PlannedPass SnapshotPass(System& system, const Source& source,
                         const UploadedContent& content, Position base,
                         const v1::Snapshot& snapshot);

// Fills the state. `base` is the head when the upload began.
PlannedPass SetupPass(System& system, const Source& source,
                      const UploadedContent& content, Position base);

}  // namespace deltaq::server
