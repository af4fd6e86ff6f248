#pragma once

// What the commands on a pipeline share.

#include <thread>

#include "client/cli/command.h"
#include "client/pipeline/context.h"

namespace deltaq::cli {

// The argument FILE.
Flag PipelineArgument();

// Reads FILE. Notices go to standard error. `awaits_start` is as in Connect.
absl::StatusOr<pipeline::Context> PipelineContextOf(const Invocation& call,
                                                    bool awaits_start = false);

// While this lives, SIGINT and SIGTERM request the context's stop, so that the
// command releases its turn. If that takes long, because a server or a database
// does not answer, the program ends with `exit_status`. A pipeline may be
// killed at any moment.
class StopWithDeadline {
 public:
  StopWithDeadline(pipeline::Context& context, int exit_status);

 private:
  std::jthread watcher_;
};

}  // namespace deltaq::cli
