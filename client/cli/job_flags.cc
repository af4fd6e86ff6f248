#include "client/cli/job_flags.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "base/shell.h"
#include "client/cli/command_line.h"
#include "client/sql/url.h"

namespace deltaq::cli {
namespace {

std::string ShellWord(const std::string& text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("_-./:=@,").find(c) != std::string_view::npos;
  };
  return !text.empty() && std::ranges::all_of(text, is_plain)
             ? text
             : ShellQuoted(text);
}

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
          "--expect-every is for a single run, and must be above 0");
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
