#pragma once

#include "server/commit/catalog.h"

namespace deltaq::server {

// Adds to a catalog of format 1 what format 2 needs, and puts the same into
// `out`. It does nothing to a catalog that has it already.
absl::Status UpgradeCatalog(storage::ClaimedStore& store, size_t step_bytes,
                            Catalog& catalog, storage::WriteBatch& out);

}  // namespace deltaq::server
