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
// Unless `source_database` is null, it also checks that the pipeline would not
// read what it writes. That connection must be outside any transaction.
absl::StatusOr<std::vector<Obstacle>> FindTargetObstacles(
    const Context& context, sql::Connection* source_database,
    const Tables& known, const SourceReport& report,
    const std::map<TableName, std::string>& sources);

// Checks only the tables that are due for a copy. Once the pipeline exists, a
// target that is away does not keep it from queueing changes.
absl::StatusOr<std::vector<Obstacle>> FindObstaclesToCopies(
    const Context& context, sql::Connection* source_database,
    const Memory& memory, const SourceReport& report);

}  // namespace deltaq::pipeline
