// What loaders, extractors and pipelines report about themselves.

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/duration.h"
#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "model/wire/wire.h"
#include "server/admin/calls.h"
#include "server/format/paging.h"
#include "server/format/reports.h"
#include "server/ingest/extractors.h"

namespace deltaq::server {
namespace {

constexpr int kMaxReportedTables = 100;
// For a report that is held up, or a process that is being restarted.
constexpr absl::Duration kAllowedDelay = absl::Seconds(6);
// While no server had the source system, no job could report. They get this
// long to find the new one.
constexpr absl::Duration kGraceAfterLoad = absl::Seconds(10);

std::string KeyOf(const v1::Job& job) {
  return fmt::format("{} {} {}", static_cast<int>(job.kind()), job.name(),
                     job.kind() == v1::Job::KIND_EXTRACTOR ? job.source() : "");
}

absl::Status CheckReport(const v1::ReportJobRequest& request,
                         Transaction& transaction) {
  const v1::Job& job = request.job();
  const v1::JobReport& report = request.report();
  const bool is_loader = job.kind() == v1::Job::KIND_LOADER;
  if (job.kind() == v1::Job::KIND_UNSPECIFIED ||
      !v1::Job::Kind_IsValid(job.kind()) || is_loader != job.source().empty() ||
      report.state() == v1::JobReport::STATE_UNSPECIFIED ||
      !v1::JobReport::State_IsValid(report.state())) {
    return Error(Reason::kInvalidArgument,
                 "a report needs the job's kind and state and, unless it is a "
                 "loader's, a DataSource");
  }
  if (is_loader) {
    return transaction.FindSubscriber(job.name()).status();
  }
  DQ_TRY(CheckName("job", job.name()));
  DQ_TRY(transaction.FindSource(job.source()).status());
  const Limits& limits = transaction.limits();
  const size_t most = limits.max_sources + 2 * limits.max_subscriptions;
  if (transaction.committed_jobs() >= most &&
      transaction.jobs.Find(KeyOf(job)) == nullptr) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a source system may have at most {} jobs", most));
  }
  return job.kind() == v1::Job::KIND_EXTRACTOR
             ? ListAsExtractor(job.source(), job.name(), transaction)
             : absl::OkStatus();
}

int64_t MicrosOf(const google::protobuf::Duration& duration) {
  return absl::ToInt64Microseconds(
      std::clamp(FromWire(duration), absl::ZeroDuration(), kLongestDuration));
}

// A run by hand has no interval. It must not hide that the process which should
// be running has died, nor end the schedule of a job that cron runs.
void NoteProcess(const v1::JobReport& report, int64_t now, stored::Job& job) {
  const bool is_by_hand = !report.has_interval() && job.has_interval();
  if (is_by_hand && job.state() != v1::JobReport::STATE_STOPPED) {
    if (job.state() == v1::JobReport::STATE_ENDED && job.interval() != 0) {
      job.set_report_time(now);
    }
    return;
  }
  job.clear_interval();
  if (report.has_interval()) {
    job.set_interval(MicrosOf(report.interval()));
  }
  job.set_state(report.state());
  job.set_report_time(now);
  job.set_heartbeat(MicrosOf(report.heartbeat()));
  job.set_host(Shortened(report.host()));
  // An operator will paste it, and a part of a command may do anything.
  const std::string& command = report.command();
  const bool is_whole = Shortened(command) == command &&
                        std::ranges::none_of(command, absl::ascii_iscntrl);
  job.set_command(is_whole ? command : "");
}

void NoteWork(const v1::JobReport& report, int64_t now, stored::Job& job) {
  if (!report.has_no_outcome()) {
    job.set_failing(!report.error().empty());
  }
  if (!report.error().empty()) {
    job.set_error(Shortened(report.error()));
    job.set_error_time(now);
  }
  // A process that stands by knows nothing of the tables.
  if (report.has_no_outcome() && report.tables().empty() &&
      !report.has_source_lag()) {
    return;
  }
  job.clear_source_lag();
  if (report.has_source_lag()) {
    job.set_source_lag(MicrosOf(report.source_lag()));
  }
  job.clear_tables();
  for (int i = 0; i < std::min(report.tables_size(), kMaxReportedTables); ++i) {
    const v1::JobReport::Table& reported = report.tables(i);
    stored::Job::Table& table = *job.add_tables();
    table.set_source(Shortened(reported.source()));
    table.set_name(Shortened(reported.name()));
    table.set_copying(reported.copying());
    table.set_copied_rows(reported.copied_rows());
    table.set_estimated_rows(reported.estimated_rows());
    table.set_frozen(Shortened(reported.frozen()));
  }
}

// A running job may miss two reports, and a scheduled one a run.
bool IsSilent(const stored::Job& job, absl::Time load_time, absl::Time now) {
  const bool is_running = job.state() == v1::JobReport::STATE_RUNNING;
  if (!is_running &&
      (job.state() != v1::JobReport::STATE_ENDED || !job.has_interval())) {
    return false;
  }
  const absl::Duration heartbeat = absl::Microseconds(job.heartbeat());
  const absl::Duration patience =
      kAllowedDelay +
      (is_running ? 3 * heartbeat : 2 * absl::Microseconds(job.interval()));
  return now > absl::FromUnixMicros(job.report_time()) + patience &&
         (!is_running || now > load_time + kGraceAfterLoad);
}

v1::JobStatus ReportJobStatus(const stored::Job& job) {
  v1::JobStatus status;
  status.mutable_job()->set_kind(static_cast<v1::Job::Kind>(job.kind()));
  status.mutable_job()->set_name(job.name());
  status.mutable_job()->set_source(job.source());
  status.set_allocated_report_time(ReportTime(job.report_time()));
  status.set_last_error(job.error());
  status.set_allocated_last_error_time(ReportTime(job.error_time()));
  v1::JobReport& report = *status.mutable_report();
  report.set_state(static_cast<v1::JobReport::State>(job.state()));
  if (job.has_interval()) {
    *report.mutable_interval() = ToWire(absl::Microseconds(job.interval()));
  }
  *report.mutable_heartbeat() = ToWire(absl::Microseconds(job.heartbeat()));
  report.set_error(job.failing() ? job.error() : "");
  report.set_host(job.host());
  report.set_command(job.command());
  if (job.has_source_lag()) {
    *report.mutable_source_lag() = ToWire(absl::Microseconds(job.source_lag()));
  }
  for (const stored::Job::Table& kept : job.tables()) {
    v1::JobReport::Table& table = *report.add_tables();
    table.set_source(kept.source());
    table.set_name(kept.name());
    table.set_copying(kept.copying());
    table.set_copied_rows(kept.copied_rows());
    table.set_estimated_rows(kept.estimated_rows());
    table.set_frozen(kept.frozen());
  }
  return status;
}

}  // namespace

absl::StatusOr<v1::ReportJobResponse> ReportJob(
    System& system, const v1::ReportJobRequest& request) {
  DQ_TRY(system.Change([&](Transaction& transaction) -> absl::Status {
    DQ_TRY(CheckReport(request, transaction));
    stored::Job& job = transaction.jobs.Edit(KeyOf(request.job()));
    job.set_kind(request.job().kind());
    job.set_name(request.job().name());
    job.set_source(request.job().source());
    const int64_t now = absl::ToUnixMicros(transaction.now());
    NoteProcess(request.report(), now, job);
    NoteWork(request.report(), now, job);
    return absl::OkStatus();
  }));
  return v1::ReportJobResponse();
}

absl::StatusOr<v1::RemoveJobResponse> RemoveJob(
    System& system, const v1::RemoveJobRequest& request) {
  const v1::Job& job = request.job();
  DQ_TRY(system.ChangeAlone([&](Transaction& transaction) -> absl::Status {
    const stored::Job* reported = transaction.jobs.Find(KeyOf(job));
    // A pipeline keeps its position as an extractor, under a name of its own.
    std::vector<std::string> extractors;
    for (const auto& [key, extractor] : transaction.committed().extractors) {
      if (job.kind() == v1::Job::KIND_EXTRACTOR
              ? key == keys::JobName(job.source(), job.name())
              : reported != nullptr &&
                    extractor.source() == reported->source()) {
        extractors.push_back(key);
      }
    }
    if (reported == nullptr && extractors.empty()) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("there is no such job \"{:.200}\"; the status lists them",
                      job.name()));
    }
    for (const std::string& key : extractors) {
      stored::Extractor& extractor = transaction.extractors.Edit(key);
      extractor.set_retired(true);
      extractor.set_failing(false);
    }
    transaction.jobs.Erase(KeyOf(job));
    return absl::OkStatus();
  }));
  return v1::RemoveJobResponse();
}

absl::StatusOr<v1::ListJobsResponse> ListJobs(
    System& system, const v1::ListJobsRequest& request) {
  const absl::Time now = system.environment().now();
  v1::ListJobsResponse response;
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    return ListByName(
        catalog.jobs, request, response,
        [&](const std::string&, const stored::Job& job) {
          v1::JobStatus& status = *response.add_jobs() = ReportJobStatus(job);
          status.set_silent(IsSilent(job, system.load_time(), now));
          return absl::OkStatus();
        });
  }));
  return response;
}

}  // namespace deltaq::server
