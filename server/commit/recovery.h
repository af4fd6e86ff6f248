#pragma once

#include "server/commit/catalog.h"
#include "server/commit/environment.h"

namespace deltaq::server {

struct Recovered {
  Catalog catalog;
  // The last of them has just begun.
  stored::Epochs epochs;
};

// Runs at every load of a source system, before anything else. It finishes or
// drops the work that a crash interrupted, upgrades records of an older format,
// and begins a new epoch. A crash within it does no harm.
absl::StatusOr<Recovered> Recover(storage::ClaimedStore& store,
                                  const Environment& environment);

}  // namespace deltaq::server
