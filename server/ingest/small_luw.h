#pragma once

// A small LUW arrives in one message. It is decoded and checked on the caller's
// thread, and completed against the state within its commit.

#include <span>
#include <vector>

#include "server/ingest/intake.h"
#include "server/ingest/large_luw.h"
#include "server/state/completion.h"

namespace deltaq::server {

// One DataSource's records in a small LUW.
struct SmallPart {
  absl::Status Prepare();
  // A failure is left for the commit to meet again.
  void ReadRowsEarly(System& system);
  absl::Status AddKeys(Prefetch& prefetch);
  // Replaces the records with their completed images, and changes the rows.
  // Returns how many mismatches were corrected.
  absl::StatusOr<uint64_t> CompleteRecords(Transaction& transaction);

  DefinitionPtr definition;
  Intake::Checked checked;
  PreparedRecords prepared;
  EarlyRows early_rows;
};

using SmallLuw = std::vector<SmallPart>;

// Decodes and checks a LUW. `definitions` has each DataSource that it names,
// with null for one that does not exist.
absl::Status TakeIn(v1::Luw luw, const ByName<DefinitionPtr>& definitions,
                    const Limits& limits, LuwHeader& header, SmallLuw& parts);

// Counts what the LUWs' unchanged values will bring up, or fails with
// TooMuchAtOnce. Call it before any of them is stored.
absl::Status CountUnchangedValues(std::span<const LuwHeader> headers,
                                  std::span<const SmallLuw> luws,
                                  Transaction& transaction);

PushOutcome StoreSmallLuw(const LuwHeader& header, SmallLuw& parts,
                          Transaction& transaction);

// Stages the records as an upload would, for a LUW that brings up too much for
// one commit.
absl::StatusOr<LargeLuw> StageAsLargeLuw(System& system,
                                         const v1::Sequence& sequence,
                                         LuwHeader header, SmallLuw parts);

}  // namespace deltaq::server
