#pragma once

// What logical decoding needs of a server and of our role, apart from the
// rights on tables.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/postgres/slot.h"

namespace deltaq::pipeline {

// Returns what keeps us even from looking at the catalog and the log.
absl::StatusOr<std::vector<Obstacle>> FindUnsuitableServer(
    sql::Connection& database);

// Returns the settings and rights that are missing. `alters_publication` says
// that a run has statements for it.
absl::StatusOr<std::vector<Obstacle>> FindMissingPrerequisites(
    sql::Connection& database, const std::string& slot, const LogStatus& status,
    bool alters_publication);

}  // namespace deltaq::pipeline
