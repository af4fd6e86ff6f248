// check, and job remove.

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "base/try.h"
#include "client/cli/advice.h"
#include "client/cli/commands.h"
#include "client/cli/job_spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/admin.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

// The server cannot know by which address this user reaches it.
void AddServerToAdvice(const Invocation& call, v1::Problem& problem) {
  const auto add_to = [program = ProgramWithServer(call)](std::string& text) {
    absl::StrReplaceAll({{"deltaq --system ", program + " --system "}}, &text);
  };
  add_to(*problem.mutable_advice());
  std::ranges::for_each(*problem.mutable_commands(), add_to);
}

absl::Status RunCheck(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  v1::ListProblemsRequest request;
  request.set_all_systems(call.Has("--all-systems"));
  if (const auto max_age = call.Duration("--max-age")) {
    *request.mutable_max_age() = ToWire(*max_age);
  }
  auto listed = Admin(client).ListProblems(request);
  if (absl::IsUnimplemented(listed.status())) {
    return Error(Reason::kUnsupported,
                 "the server is too old to list its problems; upgrade it");
  }
  DQ_TRY(listed.status());
  auto& problems = *listed->mutable_problems();
  for (v1::Problem& problem : problems) {
    AddServerToAdvice(call, problem);
  }
  // It is silent when all is well, as cron likes it.
  DQ_TRY(call.Has("--json")
             ? Print({{"ok", problems.empty()},
                      {"problems", Json::Array(problems, ProblemJson)}})
             : Print(ProblemsText(*listed, request.all_systems(),
                                  call.Has("--advice"))));
  if (problems.empty()) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(
      fmt::format("found {}{}", Count(problems.size(), "problem"),
                  call.Has("--advice") || call.Has("--json")
                      ? ""
                      : "; --advice says what to do"));
}

absl::Status RunJobRemove(const Invocation& call) {
  v1::Job job;
  for (const auto kind : {v1::Job::KIND_LOADER, v1::Job::KIND_EXTRACTOR,
                          v1::Job::KIND_PIPELINE}) {
    if (NameOf(kind) == call.Text("KIND")) {
      job.set_kind(kind);
    }
  }
  if (call.Has("--source") != (job.kind() == v1::Job::KIND_EXTRACTOR)) {
    return UsageError("--source is needed for an extractor, and only for that");
  }
  job.set_name(call.Text("NAME"));
  job.set_source(call.Text("--source"));
  DQ_ASSIGN(const Client client, call.Connect());
  DQ_TRY(Admin(client).RemoveJob(job));
  return call.Report(
      {{"kind", call.Text("KIND")}, {"name", job.name()}},
      fmt::format("removed {} {} from the status; it returns if it runs again",
                  call.Text("KIND"), job.name()));
}

}  // namespace

Command CheckCommand() {
  return {
      .name = "check",
      .summary = "List the problems, and exit with 1 if there are any",
      .flags = {{"--all-systems", "",
                 "Cover every source system that the token may see"},
                {"--advice", "", "Say what to do about each"},
                {"--max-age", "DURATION",
                 "When a backlog or a last extraction is too old (default: the "
                 "server's max_age)",
                 Flag::Type::kDuration},
                JsonFlag()},
      .examples = {"deltaq check --all-systems --advice",
                   "deltaq check --max-age 2h"},
      .run = RunCheck};
}

Command JobRemoveCommand() {
  return {.name = "job remove",
          .summary =
              "Stop expecting a retired job. Its pointer and subscription stay",
          .flags = {{.name = "KIND",
                     .choices = {"loader", "extractor", "pipeline"},
                     .required = true},
                    {.name = "NAME",
                     .help = "The job, as deltaq status names it",
                     .required = true},
                    {"--source", "SOURCE", "An extractor's DataSource"},
                    JsonFlag()},
          .examples = {"deltaq job remove loader dwh",
                       "deltaq job remove extractor nightly --source orders"},
          .run = RunJobRemove};
}

}  // namespace deltaq::cli
