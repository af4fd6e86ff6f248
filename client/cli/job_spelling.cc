#include "client/cli/job_spelling.h"

#include "base/duration.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

std::string StateOf(const v1::JobStatus& status) {
  const v1::JobReport::State state = status.report().state();
  return state == v1::JobReport::STATE_STOPPED   ? "stopped"
         : status.silent()                       ? "silent"
         : state == v1::JobReport::STATE_RUNNING ? "running"
                                                 : "ended";
}

std::string IntervalCell(const v1::JobReport& report) {
  if (!report.has_interval()) {
    return "when started";
  }
  const absl::Duration interval = FromWire(report.interval());
  return interval == absl::ZeroDuration()
             ? "all the time"
             : "every " + DurationToString(interval);
}

Json MillisecondsOrNull(bool is_known,
                        const google::protobuf::Duration& duration) {
  return is_known ? Json(absl::ToInt64Milliseconds(FromWire(duration)))
                  : Json();
}

}  // namespace

std::string NameOf(v1::Job::Kind kind) {
  return kind == v1::Job::KIND_LOADER      ? "loader"
         : kind == v1::Job::KIND_EXTRACTOR ? "extractor"
                                           : "pipeline";
}

Json JobJson(const v1::JobStatus& status) {
  const v1::JobReport& report = status.report();
  return Json::Object({
      {"kind", NameOf(status.job().kind())},
      {"name", status.job().name()},
      {"source", TextOrNull(status.job().source())},
      {"state", StateOf(status)},
      {"interval_ms",
       MillisecondsOrNull(report.has_interval(), report.interval())},
      {"report_time", TimeJson(status.report_time())},
      {"host", TextOrNull(report.host())},
      {"failing", !report.error().empty()},
      {"error", TextOrNull(status.last_error())},
      {"error_time", TimeJson(status.last_error_time())},
      {"source_lag_ms",
       MillisecondsOrNull(report.has_source_lag(), report.source_lag())},
  });
}

Table JobsTable(const std::vector<v1::JobStatus>& jobs) {
  Table table({"JOB", "NAME", "RUNS", "STATUS", "LAST REPORT", "HOST"});
  for (const v1::JobStatus& status : jobs) {
    const v1::Job& job = status.job();
    table.Add(
        {NameOf(job.kind()),
         job.name() + (job.kind() == v1::Job::KIND_EXTRACTOR
                           ? " of " + job.source()
                           : ""),
         IntervalCell(status.report()),
         StateOf(status) + (status.report().error().empty() ? "" : ", failing"),
         TimeCell(status.report_time()), status.report().host()});
  }
  return table;
}

Json ProblemJson(const v1::Problem& problem) {
  return Json::Object(
      {{"kind", problem.kind()},
       {"name",
        TextOrNull(problem.subscription().empty() ? problem.source()
                                                  : problem.subscription())},
       {"message", problem.message()},
       {"system", TextOrNull(problem.system())},
       {"severity", problem.critical() ? "critical" : "warning"},
       {"advice", problem.advice()},
       {"commands", Json::ArrayOf(problem.commands())}});
}

std::string ProblemsText(const v1::ListProblemsResponse& listed,
                         bool names_systems, bool with_advice) {
  std::string text;
  for (const v1::Problem& problem : listed.problems()) {
    if (names_systems && !problem.system().empty()) {
      text += fmt::format("[{}] ", problem.system());
    }
    text += Printable(problem.message()) + "\n";
    if (with_advice) {
      text += fmt::format("  {}\n", Printable(problem.advice()));
      for (const std::string& command : problem.commands()) {
        text += fmt::format("    {}\n", Printable(command));
      }
    }
  }
  return text;
}

}  // namespace deltaq::cli
