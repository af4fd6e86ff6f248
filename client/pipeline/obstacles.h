#pragma once

// Finds what keeps a pipeline from running, and changes nothing. Each source
// finds its own obstacles, in Source::Inspect.

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/bookmark.h"
#include "client/pipeline/context.h"
#include "client/pipeline/source.h"

namespace deltaq::pipeline {

// Returns an error that lists the obstacles with their remedies, if there are
// any.
absl::Status RefuseObstacles(const std::vector<Obstacle>& obstacles);

// Returns where the file does not suit the source's tables.
std::vector<Obstacle> FindFileObstacles(const Pipeline& pipeline,
                                        const Tables& known,
                                        const SourceReport& report);

// Returns one obstacle for each table that would begin to deliver a column that
// the file excludes from another table, of which it seems to be a new name or a
// copy. This can happen while the pipeline runs.
std::vector<Obstacle> FindEscapingColumns(const Pipeline& pipeline,
                                          const Tables& known,
                                          const SourceReport& report);

// Finds out whether the file was copied from another pipeline's, and has kept
// its name. That pipeline would stop, and nothing would say so. One address may
// change at a time, while the pipeline does not run.
absl::StatusOr<std::vector<Obstacle>> FindNameObstacles(const Context& context,
                                                        const Memory& memory);

}  // namespace deltaq::pipeline
