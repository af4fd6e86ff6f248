#pragma once

// What becomes of an upload's staged records, once their DataSource is locked.

#include "server/ingest/large_luw.h"

namespace deltaq::server {

// Null for a plain queue.
Pass CompletionPass(System& system, const Source& source,
                    stored::Segment records);

// `snapshot` has its base. Both refuse a DataSource that cannot take such a
// LUW.
absl::StatusOr<Pass> SnapshotPass(System& system, const Source& source,
                                  StagingId content,
                                  const v1::Snapshot& snapshot);
absl::StatusOr<Pass> SetupPass(System& system, const Source& source,
                               StagingId content);

}  // namespace deltaq::server
