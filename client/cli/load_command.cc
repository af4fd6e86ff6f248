#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/job_flags.h"
#include "client/cli/json.h"
#include "client/cli/target_flags.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"

namespace deltaq::cli {
namespace {

absl::Status Load(const Invocation& call, const Client& client,
                  JobReporter& reporter, const std::stop_token& stop) {
  const Consumer consumer(client, call.Text("NAME"));
  DQ_ASSIGN(const auto target, TargetOf(call, consumer));
  if (call.Has("--mode")) {
    DQ_ASSIGN(const auto described, consumer.Describe());
    if (described.status().initialized()) {
      Say(
          fmt::format("{0} has its init already; for a new one, run `deltaq "
                      "reset {0}` first",
                      consumer.subscription()));
    }
  }

  uint64_t requests = 0;
  uint64_t records = 0;
  LoadOptions options = LoadOptionsOf(call);
  options.init_without_data = call.Text("--mode") == "init-no-data";
  options.replace_unknown_history = call.Has("--mode");
  options.on_commit = [&, report = options.on_commit](const auto& request,
                                                      uint64_t count) {
    report(request, count);
    ++requests;
    records += count;
  };
  options.on_outcome = [&](const absl::Status& outcome) {
    reporter.NoteOutcome(outcome);
  };
  options.stop = stop;
  const bool follow = call.Has("--follow");
  Loader loader(client, consumer.subscription(), *target, std::move(options));
  DQ_TRY(follow ? loader.Follow() : loader.Load());

  if (requests == 0 && !follow) {
    Say("the target is up to date");
  }
  return call.Has("--json") ? Print({{"subscription", consumer.subscription()},
                                     {"requests", requests},
                                     {"records", records}})
                            : absl::OkStatus();
}

absl::Status RunLoad(const Invocation& call) {
  // The loader does its own waiting, and holds no lock in the target meanwhile.
  DQ_ASSIGN(const Client client, call.Connect());
  JobOptions job = {.kind = v1::Job::KIND_LOADER, .name = call.Text("NAME")};
  std::stop_token stop;
  if (call.Has("--follow")) {
    job.interval = absl::ZeroDuration();
    stop = StopOnSignal();
  }
  DQ_ASSIGN(job, WithInvocation(std::move(job), LoadCommand(), call));
  JobReporter reporter(client, std::move(job));
  absl::Status outcome = Load(call, client, reporter, stop);
  // A mistyped flag says nothing about the job.
  return IsUsageError(outcome) ? outcome
                               : EndJob(reporter, std::move(outcome), stop);
}

}  // namespace

Command LoadCommand() {
  return {
      .name = "load",
      .summary = "Load a subscription into a database, exactly once",
      .flags = WithTargetFlags(
          {{.name = "--mode",
            .value = "MODE",
            .help = "How to load the init, if one is due. Lets it take over a "
                    "table that another server has loaded",
            .choices = {"init", "init-no-data"}},
           {.name = "--follow", .help = "Keep loading each push as it comes"},
           ExpectEveryFlag(),
           JsonFlag()}),
      .examples = {"deltaq load dwh --into sqlite:dwh.db --as dso",
                   "deltaq load dwh --into postgresql://etl@db/dwh "
                   "--as hdr=dso --as itm=cube --follow"},
      .run = RunLoad};
}

}  // namespace deltaq::cli
