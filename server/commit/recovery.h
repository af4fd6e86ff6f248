#pragma once

#include <memory>
#include <vector>

#include "server/commit/catalog.h"
#include "server/commit/environment.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {

struct Recovered {
  Catalog catalog;
  // The last of them has just begun.
  stored::Epochs epochs;
  // The large LUWs whose rows are still to be applied.
  std::vector<std::shared_ptr<RowApplier>> appliers;
};

// Runs at every load of a source system, before anything else. It takes up or
// drops the work that a crash interrupted, upgrades records of an older format,
// and begins a new epoch. A crash within it does no harm.
absl::StatusOr<Recovered> Recover(storage::ClaimedStore& store,
                                  const Environment& environment);

}  // namespace deltaq::server
