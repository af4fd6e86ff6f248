#include <algorithm>

#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/job_flags.h"
#include "client/cli/json.h"
#include "client/cli/terminal.h"
#include "client/extract/extractor.h"
#include "fmt/format.h"
#include "model/text/time_spelling.h"

namespace deltaq::cli {
namespace {

absl::Status CheckExtractFlags(const Invocation& call) {
  std::vector<std::string> given;
  for (const char* flag :
       {"--serve", "--follow", "--install", "--uninstall", "--set-pointer"}) {
    if (call.Has(flag)) {
      given.emplace_back(flag);
    }
  }
  for (const char* flag :
       {"--as-of", "--snapshot", "--allow-mass-delete", "--expect-every"}) {
    if (call.Has(flag) && !given.empty()) {
      return UsageError(
          fmt::format("{} is for a single run, and does not go "
                      "with {}",
                      flag, given[0]));
    }
  }
  if (given.size() > 1) {
    return UsageError(
        fmt::format("{} does not go with {}", given[0], given[1]));
  }
  return absl::OkStatus();
}

// A time without an offset is one of the job's zone.
absl::StatusOr<absl::Time> ReadAsOf(const std::string& text,
                                    const extract::Job& job) {
  const auto moment = text::ReadMoment(text, {});
  if (!moment.ok() || !*moment) {
    return UsageError("--as-of takes a time such as 2026-03-01T12:30:00Z");
  }
  const absl::Time time = (*moment)->In(
      job.generic_delta ? job.generic_delta->time_zone : absl::UTCTimeZone());
  if (time > absl::Now()) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("--as-of {} is in the future, so rows would be "
                             "skipped",
                             text));
  }
  return time;
}

absl::Status ReportRun(const Invocation& call, const extract::Job& job,
                       const extract::RunReport& run) {
  return call.Report(
      {{"source", job.source},
       {"job", job.name},
       {"file", run.file.empty() ? Json() : Json(run.file)},
       {"snapshot", run.snapshot},
       {"after", run.after},
       {"through", run.through},
       {"pointer", run.pointer},
       {"read", run.read},
       {"selected", run.selected},
       {"held_back", run.held_back},
       {"without_value", run.without_value},
       {"queued_records", run.receipt.queued_records},
       {"position", Number(run.receipt.position)}},
      fmt::format("{}: {}; {} queued as LUW {}", job.source, run.Summary(),
                  run.receipt.queued_records, Number(run.receipt.position)));
}

absl::Status ManageInstallation(const Invocation& call, const extract::Job& job,
                                extract::Extractor& extractor) {
  if (call.Has("--install")) {
    DQ_ASSIGN(const bool changed, extractor.Install());
    return call.Report({{"changed", changed}},
                       changed ? "installed the triggers; the next run is a "
                                 "snapshot"
                               : "the triggers are installed already");
  }
  DQ_ASSIGN(const bool changed, extractor.Uninstall());
  if (job.origin == extract::Job::Origin::kOData) {
    return call.Report({{"changed", changed}},
                       changed ? "ended the subscription to the service"
                               : "there was no subscription to the service");
  }
  return call.Report({{"changed", changed}},
                     changed ? "removed the triggers and their notes"
                             : "there were no triggers");
}

absl::StatusOr<JobOptions> ReportedJob(const Invocation& call,
                                       const extract::Job& job) {
  JobOptions options = {
      .kind = v1::Job::KIND_EXTRACTOR, .name = job.name, .source = job.source};
  // Each request needs an attached extractor, whatever its own interval is.
  if (call.Has("--serve")) {
    options.interval = absl::ZeroDuration();
  } else if (call.Has("--follow")) {
    options.interval = job.every.value_or(extract::kUsualInterval);
  }
  return WithInvocation(std::move(options), ExtractCommand(), call);
}

absl::Status RunExtract(const Invocation& call) {
  DQ_TRY(CheckExtractFlags(call));
  DQ_ASSIGN(const extract::Job job, extract::ReadJob(call.Text("JOB")));
  absl::Status printed;
  extract::ExtractorOptions options{
      .system = call.Text("--system", "default"),
      .snapshot = call.Has("--snapshot"),
      .allow_mass_delete = call.Has("--allow-mass-delete"),
      .on_commit =
          [&](const extract::RunReport& run) {
            printed.Update(ReportRun(call, job, run));
          },
      .on_notice = Say};
  if (call.Has("--as-of")) {
    DQ_ASSIGN(options.as_of, ReadAsOf(call.Text("--as-of"), job));
  }
  const bool lasting = call.Has("--serve") || call.Has("--follow");
  const std::stop_token stop = lasting ? StopOnSignal() : std::stop_token();
  options.stop = stop;
  DQ_ASSIGN(const Client client, call.Connect(lasting));
  std::optional<JobReporter> reporter;
  options.on_outcome = [&](const absl::Status& outcome) {
    reporter->NoteOutcome(outcome);
  };
  extract::Extractor extractor(client, job, std::move(options));
  if (call.Has("--install") || call.Has("--uninstall")) {
    return ManageInstallation(call, job, extractor);
  }
  if (call.Has("--set-pointer")) {
    DQ_ASSIGN(const std::optional<std::string> pointer,
              extractor.SetPointer(call.Text("--set-pointer")));
    return call.Report({{"pointer", pointer}},
                       pointer ? "the pointer is now " + *pointer
                               : "the next run is a first run");
  }
  DQ_ASSIGN(JobOptions reported, ReportedJob(call, job));
  reporter.emplace(client, std::move(reported));
  DQ_TRY(EndJob(*reporter,
                call.Has("--serve")    ? extractor.Serve(stop)
                : call.Has("--follow") ? extractor.Follow(stop)
                                       : extractor.RunOnce(),
                stop));
  return printed;
}

}  // namespace

Command ExtractCommand() {
  return {
      .name = "extract",
      .summary =
          "Push what is new in a database, a service, files or a command",
      .flags =
          {{.name = "JOB", .help = "The job's TOML file", .required = true},
           {"--as-of", "TIME", "Run as if it were this earlier time"},
           {"--snapshot", "", "Make this run a snapshot, to find deletions"},
           {"--allow-mass-delete", "",
            "Accept a snapshot that is empty or deletes more than max_delete"},
           {"--follow", "", "Keep running, at the job's interval"},
           {"--serve", "",
            "Stay attached and run before each request, and at the job's "
            "interval if it has one"},
           ExpectEveryFlag(),
           {"--install", "", "Install the triggers of change pointers"},
           {"--uninstall", "",
            "Remove them and their notes, or end the subscription to an OData "
            "service"},
           {"--set-pointer", "VALUE",
            "Move the pointer to a time, day or number, or to never"},
           JsonFlag()},
      .examples = {"deltaq extract orders-job.toml",
                   "deltaq extract orders-job.toml --serve",
                   "deltaq extract customers-job.toml --install",
                   "deltaq extract orders-job.toml --set-pointer "
                   "2026-03-01T00:00:00Z"},
      .run = RunExtract};
}

}  // namespace deltaq::cli
