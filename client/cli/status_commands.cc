#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/try.h"
#include "client/cli/commands.h"
#include "client/cli/job_spelling.h"
#include "client/cli/spelling.h"
#include "client/cli/terminal.h"
#include "deltaq/admin.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::cli {
namespace {

uint64_t SetAsideRows(const v1::SubscriptionStatus& status) {
  uint64_t total = 0;
  for (const auto& [source, rows] : status.set_aside_rows()) {
    total += rows;
  }
  return total;
}

std::string DescribeSetAside(const v1::SubscriptionStatus& status) {
  std::set<std::string> parts;
  for (const auto& [source, rows] : status.set_aside_rows()) {
    parts.insert(fmt::format("{} of {}", Count(rows, "row"), source));
  }
  return fmt::format("{} set aside", fmt::join(parts, ", "));
}

// One source system, as an operator sees it.
struct Overview {
  std::vector<v1::SubscriptionStatus> subscriptions;
  std::vector<v1::ExtractorStatus> extractors;
  std::vector<v1::JobStatus> jobs;
  v1::ListProblemsResponse problems;
  v1::DescribeServerResponse server;
};

absl::StatusOr<Overview> FetchOverview(const Admin& admin) {
  Overview overview;
  DQ_ASSIGN(overview.subscriptions, admin.ListSubscriptions());
  DQ_ASSIGN(overview.extractors, admin.ListExtractors());
  DQ_ASSIGN(overview.server, admin.DescribeServer());
  auto jobs = admin.ListJobs();
  // A server of the first release has neither list.
  if (!absl::IsUnimplemented(jobs.status())) {
    DQ_ASSIGN(overview.jobs, std::move(jobs));
    DQ_ASSIGN(overview.problems, admin.ListProblems());
  }
  return overview;
}

// Returns what the server holds against a job, in a word or two, or nothing.
std::string VerdictOn(const Overview& all, const std::string& name,
                      const std::string& source) {
  for (const v1::Problem& problem : all.problems.problems()) {
    if (problem.job().name() == name && problem.source() == source) {
      return absl::AsciiStrToLower(problem.label());
    }
  }
  return "";
}

Json RangeJson(const v1::Range& range) {
  return Json::Object({{"field", range.field()},
                       {"sign", NameOf(range.sign())},
                       {"option", NameOf(range.option())},
                       {"low", range.low()},
                       {"high", range.high()}});
}

Json SubscribedJson(const v1::SubscribedSource& source) {
  return Json::Object(
      {{"name", source.source()},
       {"images", NameOf(source.images())},
       {"fields", Json::ArrayOf(source.fields())},
       {"hashed_fields", Json::ArrayOf(source.hashed_fields())},
       {"selections", Json::Array(source.selections(), RangeJson)}});
}

Json SubscriptionJson(const v1::SubscriptionStatus& status) {
  return Json::Object({
      {"name", status.subscription().name()},
      {"sources", Json::Array(status.subscription().sources(), SubscribedJson)},
      {"initialized", status.initialized()},
      {"cut_off", TextOrNull(status.cut_off())},
      {"changed_sources", Json::ArrayOf(status.changed_sources())},
      {"awaited_sources", Json::ArrayOf(status.awaited_sources())},
      {"set_aside_rows", SetAsideRows(status)},
      {"pointer", status.pointer()},
      {"pending_luws", status.pending().luws()},
      {"pending_records", status.pending().records()},
      {"pending_bytes", status.pending().bytes()},
      {"oldest_pending_time", TimeJson(status.oldest_pending_time())},
      {"confirm_time", TimeJson(status.confirm_time())},
      {"open_request",
       status.has_open_request() ? RequestJson(status.open_request()) : Json()},
  });
}

Json ExtractorJson(const v1::ExtractorStatus& status) {
  return Json::Object({
      {"source", status.source()},
      {"job", status.job()},
      {"pointer", status.has_pointer() ? Json(status.pointer()) : Json()},
      {"summary", TextOrNull(status.summary())},
      {"success_time", TimeJson(status.success_time())},
      {"snapshot_time", TimeJson(status.snapshot_time())},
      {"error", TextOrNull(status.error())},
      {"error_time", TimeJson(status.error_time())},
      {"failing", status.failing()},
      {"retained_log_bytes", status.has_retained_log_bytes()
                                 ? Json(status.retained_log_bytes())
                                 : Json()},
  });
}

Json ServerJson(const v1::DescribeServerResponse::Server& server) {
  return Json::Object({{"address", server.address()},
                       {"systems", Json::ArrayOf(server.systems())}});
}

Json StoreJson(const v1::DescribeServerResponse& server) {
  return Json::Object(
      {{"kind", server.store()},
       {"used_bytes",
        server.has_used_bytes() ? Json(server.used_bytes()) : Json()},
       {"free_bytes",
        server.has_free_bytes() ? Json(server.free_bytes()) : Json()},
       {"full", server.full()}});
}

std::string ConditionOf(const v1::SubscriptionStatus& status) {
  if (!status.cut_off().empty()) {
    return "cut off: " + status.cut_off();
  }
  if (status.has_open_request()) {
    const v1::Request& request = status.open_request();
    const bool failed = request.state() == v1::REQUEST_STATE_FAILED;
    return fmt::format("{} {} {}{}", NameOf(request.mode()), request.id(),
                       NameOf(request.state()),
                       failed ? ": " + request.message() : "");
  }
  if (const auto& awaited = status.awaited_sources(); !awaited.empty()) {
    return fmt::format("awaits a snapshot of {}{}", awaited[0],
                       awaited.size() > 1
                           ? fmt::format(" and {} more", awaited.size() - 1)
                           : "");
  }
  if (!status.initialized()) {
    return "needs an init";
  }
  if (!status.changed_sources().empty()) {
    return fmt::format("change waiting: {}",
                       fmt::join(status.changed_sources(), ", "));
  }
  if (!status.awaits_collection_of().empty()) {
    return "awaits a collective run of " + status.awaits_collection_of();
  }
  return (status.pending().luws() == 0 ? "up to date" : "delta waiting") +
         (SetAsideRows(status) == 0 ? "" : ", " + DescribeSetAside(status));
}

Table SubscriptionsTable(const Overview& all) {
  Table table({"SUBSCRIPTION", "SOURCES", ">POINTER", ">PENDING LUWS",
               ">RECORDS", ">SIZE", ">AGE", "STATUS"});
  for (const v1::SubscriptionStatus& status : all.subscriptions) {
    const std::string verdict =
        VerdictOn(all, status.subscription().name(), "");
    std::vector<std::string> sources;
    for (const auto& subscribed : status.subscription().sources()) {
      sources.push_back(subscribed.source());
    }
    table.Add(
        {status.subscription().name(), absl::StrJoin(sources, ","),
         std::to_string(status.pointer()), Grouped(status.pending().luws()),
         Grouped(status.pending().records()), Size(status.pending().bytes()),
         AgeCell(status.oldest_pending_time()),
         ConditionOf(status) +
             (verdict.empty() ? "" : "; its job: " + verdict)});
  }
  return table;
}

Table ExtractorsTable(const Overview& all) {
  Table table({"EXTRACTOR OF", "JOB", "POINTER", "STATUS", "LAST SUCCESS",
               "LAST ERROR"});
  for (const v1::ExtractorStatus& status : all.extractors) {
    const std::string verdict = VerdictOn(all, status.job(), status.source());
    std::string condition = status.failing()  ? "failing"
                            : verdict.empty() ? "ok"
                                              : verdict;
    if (status.has_retained_log_bytes()) {
      condition +=
          fmt::format(", retains {} of log", Size(status.retained_log_bytes()));
    }
    table.Add({status.source(), status.job(), status.pointer(), condition,
               TimeCell(status.success_time()),
               TimeCell(status.error_time()) + " " + status.error()});
  }
  return table;
}

Table ServersTable(const v1::DescribeServerResponse& described) {
  std::string store = described.store();
  if (described.has_used_bytes()) {
    store += fmt::format(", {} used", Size(described.used_bytes()));
  }
  if (described.has_free_bytes()) {
    store += fmt::format(", {} free", Size(described.free_bytes()));
  }
  if (described.full()) {
    store += ", FULL: pushes are refused";
  }
  Table table({"SERVER", "OWNS", "STORE"});
  for (const auto& server : described.servers()) {
    table.Add({server.address(), absl::StrJoin(server.systems(), ","), store});
  }
  return table;
}

absl::Status RunStatus(const Invocation& call) {
  DQ_ASSIGN(const Client client, call.Connect());
  const Admin admin(client);
  DQ_ASSIGN(const auto sources, admin.ListSources());
  DQ_ASSIGN(const Overview all, FetchOverview(admin));
  if (call.Has("--json")) {
    return Print(
        {{"sources", SourcesJson(sources)},
         {"subscriptions", Json::Array(all.subscriptions, SubscriptionJson)},
         {"extractors", Json::Array(all.extractors, ExtractorJson)},
         {"jobs", Json::Array(all.jobs, JobJson)},
         {"problems", Json::Array(all.problems.problems(), ProblemJson)},
         {"servers", Json::Array(all.server.servers(), ServerJson)},
         {"databases", DatabasesJson(all.server)},
         {"store", StoreJson(all.server)},
         {"version", all.server.version()}});
  }
  if (sources.empty()) {
    Say("There is no DataSource yet. Create one with deltaq source apply.");
  }
  std::vector<std::string> tables;
  for (const Table& table :
       {SourcesTable(sources), SubscriptionsTable(all), ExtractorsTable(all),
        JobsTable(all.jobs), ServersTable(all.server),
        DatabasesTable(all.server)}) {
    if (!table.empty()) {
      tables.push_back(table.ToString());
    }
  }
  if (!all.problems.problems().empty()) {
    tables.push_back(ProblemsText(all.problems, /*names_systems=*/false,
                                  /*with_advice=*/true));
  }
  return Print(absl::StrJoin(tables, "\n"));
}

}  // namespace

Command StatusCommand() {
  return {.name = "status",
          .summary = "Show queues, backlogs, jobs, servers and problems",
          .flags = {JsonFlag()},
          .examples = {"deltaq status", "deltaq status --system erp --json"},
          .run = RunStatus};
}

}  // namespace deltaq::cli
