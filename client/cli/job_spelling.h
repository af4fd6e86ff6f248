#pragma once

// How `status` and `check` print jobs and problems.

#include <string>
#include <vector>

#include "client/cli/json.h"
#include "client/cli/table.h"
#include "deltaq/v1/admin.pb.h"

namespace deltaq::cli {

// Returns "loader", "extractor" or "pipeline".
std::string NameOf(v1::Job::Kind kind);

Json JobJson(const v1::JobStatus& status);
Table JobsTable(const std::vector<v1::JobStatus>& jobs);

Json ProblemJson(const v1::Problem& problem);
// Returns a line for each problem. The advice and its commands are indented
// below.
std::string ProblemsText(const v1::ListProblemsResponse& listed,
                         bool names_systems, bool with_advice);

}  // namespace deltaq::cli
