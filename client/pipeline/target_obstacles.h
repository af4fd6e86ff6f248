#pragma once

// Finds what would keep the loader from filling the target, and changes
// nothing. Rights are checked in PostgreSQL and SQLite alone.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/context.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// Checks the tables of `report` that are in `sources`, which gives each its
// DataSource. Fails if the target cannot be reached or questioned.
absl::StatusOr<std::vector<Obstacle>> FindTargetObstacles(
    const Context& context, sql::Connection& source_database,
    const Tables& known, const SourceReport& report,
    const std::map<TableName, std::string>& sources);

}  // namespace deltaq::pipeline
