#pragma once

// A large LUW is one that may not fit in memory: an upload, a snapshot, a setup
// or a reversal. It locks its DataSources, works through them in bounded steps
// that write only to staging, is published by one small commit, and then
// applies its staged rows to the state. The one exception is the first content
// of a blank state: see server/state/first_fill.h.
//
// Pushes to those DataSources wait only from the lock to the commit. A large
// snapshot does most of that work before it locks them: see draft.h.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/check.h"
#include "server/commit/staging.h"
#include "server/ingest/luw.h"
#include "server/log/segment.h"

namespace deltaq::server {

// Works out, step by step, what a large LUW does to one locked DataSource.
class Pass {
 public:
  virtual ~Pass() = default;

  // Returns the next changes, or nullopt at the end, and puts the changed rows
  // into `rows`. Those of the earlier steps lie under `staged_rows`.
  virtual absl::StatusOr<std::optional<Changes>> Next(StagingId staged_rows,
                                                      WorkingRows& rows) = 0;
  // Lets the pass work without a lock, on the state as the copy sees it.
  // REQUIRES: its part may be drafted, and Next has not been called.
  virtual void ReadAsOf(RunningCopy /*copy*/) {
    DQ_CHECK(false, "only a snapshot is drafted");
  }
  // Makes any further changes in the commit that publishes the LUW.
  virtual void Publish(Position /*position*/, stored::Queue& /*queue*/,
                       storage::WriteBatch& /*out*/) {}

  // Takes back what Next has written outside staging. It is called in place of
  // Publish, or after a commit that failed.
  virtual void Abandon(storage::WriteBatch& /*out*/) {}
};

// Null means that the records are queued just as they were uploaded.
using PlannedPass = absl::StatusOr<std::unique_ptr<Pass>>;

// One DataSource's share of a large LUW.
struct LargePart {
  DefinitionPtr definition;
  // Is called within a commit, so it does no I/O.
  std::function<PlannedPass(const Source&)> plan;
  std::optional<SegmentWriter> records;
  bool snapshot = false;
  // It may change keys that it does not name, as a snapshot does.
  bool merges = false;
  // It is a snapshot that is worth a draft.
  bool may_be_drafted = false;
};

struct LargeLuw {
  v1::Sequence sequence;
  LuwHeader header;
  // They name different DataSources.
  std::vector<LargePart> parts;
  Staging staging;
  // The size of its largest package, or 0 if that is not known.
  size_t largest_package_bytes = 0;
};

void StoreLargeLuw(System& system, LargeLuw luw, Reply<v1::PushResponse> reply);

}  // namespace deltaq::server
