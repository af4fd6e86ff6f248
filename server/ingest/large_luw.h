#pragma once

// A LUW that may not fit in memory: an upload, a snapshot, a setup or a
// reversal. It locks its DataSources, works through them in bounded steps that
// write only to staging, is published by one small commit, and then applies its
// rows.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "server/engine/engine.h"
#include "server/ingest/luw.h"
#include "server/commit/staging.h"
#include "server/log/segment.h"

namespace deltaq::server {

// Gives a DataSource's changes step by step, and nullopt at the end. `rows`
// holds the rows that its earlier steps have staged.
using Pass =
    std::function<absl::StatusOr<std::optional<Changes>>(StagingId rows)>;

struct LargePart {
  DefinitionPtr definition;
  // Called on the writer once the DataSource is locked, and so free of I/O.
  // Null means that `records` are queued as they are.
  std::function<absl::StatusOr<Pass>(const Source&)> plan;
  // Further changes in the publishing commit. Optional.
  std::function<void(stored::Queue&, storage::WriteBatch&)> publish;
  std::optional<SegmentWriter> records;
};

struct LargeLuw {
  v1::Sequence sequence;
  LuwHeader header;
  std::vector<LargePart> parts;
  Staging staging;
};

void StoreLargeLuw(std::shared_ptr<System> system, LargeLuw luw,
                   Reply<v1::PushResponse> reply);

}  // namespace deltaq::server
