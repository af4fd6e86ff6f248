#include "client/cli/job_flags.h"

#include <algorithm>
#include <filesystem>

#include "base/shell.h"
#include "client/cli/command_line.h"
#include "client/sql/url.h"

namespace deltaq::cli {
namespace {

// Leaves out the token and the passwords, since every operator can read this.
std::string CommandLineOf(const Command& command, const Invocation& call) {
  std::error_code unknown;
  std::string line = "cd " + ShellWord(std::filesystem::current_path(unknown)) +
                     " && deltaq " + command.name;
  std::vector<Flag> flags = command.flags;
  std::ranges::move(ConnectionFlags(), std::back_inserter(flags));
  for (const Flag& flag : flags) {
    const bool is_option = flag.name.starts_with('-');
    for (std::string value : flag.name == "--token" ? std::vector<std::string>()
                                                    : call.Texts(flag.name)) {
      if (flag.name == "--into") {
        value = sql::CheckUrl(value).ok() ? sql::RemovePasswords(value) : "URL";
      }
      line += is_option ? " " + flag.name : "";
      line += is_option && flag.value.empty() ? "" : " " + ShellWord(value);
    }
  }
  return call.Has("--system") ? line : line + " --system default";
}

}  // namespace

Flag ExpectEveryFlag() {
  return {"--expect-every", "DURATION",
          "For a run from cron: it is a problem if the next runs do not come",
          Flag::Type::kDuration};
}

absl::StatusOr<JobOptions> WithInvocation(JobOptions options,
                                          const Command& command,
                                          const Invocation& call) {
  if (const auto expected = call.Duration("--expect-every")) {
    if (options.interval || *expected <= absl::ZeroDuration()) {
      return UsageError(
          "--expect-every must be above 0, and is for a single run, such as "
          "`pipeline run --once` or a `load` without --follow");
    }
    options.interval = expected;
  }
  options.command = CommandLineOf(command, call);
  return options;
}

absl::Status EndJob(JobReporter& reporter, absl::Status outcome,
                    const std::stop_token& stop) {
  if (stop.stop_requested()) {
    reporter.StopOnPurpose();
  } else {
    reporter.End(outcome);
  }
  return outcome;
}

}  // namespace deltaq::cli
