#pragma once

// What the commands that run a job share.

#include <optional>
#include <stop_token>

#include "client/cli/command.h"
#include "deltaq/job_reporter.h"

namespace deltaq::cli {

Flag ExpectEveryFlag();

// Fills in the command that starts the job again. If `options` has no interval,
// that of --expect-every counts.
absl::StatusOr<JobOptions> WithInvocation(JobOptions options,
                                          const Command& command,
                                          const Invocation& call);

// Sends the job's last report, and returns `outcome`.
absl::Status EndJob(JobReporter& reporter, absl::Status outcome,
                    const std::stop_token& stop);

}  // namespace deltaq::cli
