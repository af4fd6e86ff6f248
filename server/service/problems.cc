#include "server/service/problems.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::server {
namespace {

constexpr uint64_t kMaxRetainedLogBytes = uint64_t{10} << 30;

constexpr const char* kHowToMendDamage =
    "This does not pass by itself. Keep a copy of the store, and restore a "
    "backup. Without one, stop the server and run deltaqd with --salvage.";
constexpr const char* kHowToOutwait =
    "Nothing is lost, and clients try again by themselves. If this lasts, look "
    "at the store and at the server's log.";

enum class Severity : uint8_t { kWarning, kCritical };
using enum Severity;

// The parts of a v1::Problem that do not say what it concerns.
struct Finding {
  std::string kind;
  Severity severity = kCritical;
  std::string label;
  std::string message;
  std::string advice;
  std::vector<std::string> commands;
};

v1::Problem ProblemOf(Finding finding, v1::Problem subject = {}) {
  subject.set_kind(std::move(finding.kind));
  subject.set_critical(finding.severity == kCritical);
  subject.set_label(std::move(finding.label));
  subject.set_message(std::move(finding.message));
  subject.set_advice(std::move(finding.advice));
  for (std::string& command : finding.commands) {
    if (!command.empty()) {
      subject.add_commands(std::move(command));
    }
  }
  return subject;
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Roughly(absl::Duration age) {
  const int64_t seconds = absl::ToInt64Seconds(age);
  return seconds < 120           ? fmt::format("{} s", seconds)
         : age < absl::Hours(2)  ? fmt::format("{} min", seconds / 60)
         : age < absl::Hours(48) ? fmt::format("{} h", seconds / 3600)
                                 : fmt::format("{} days", seconds / 86400);
}

std::string KindName(const v1::Job& job) {
  return job.kind() == v1::Job::KIND_LOADER      ? "loader"
         : job.kind() == v1::Job::KIND_EXTRACTOR ? "extractor"
                                                 : "pipeline";
}

std::string TitleOf(const v1::Job& job) {
  return fmt::format(
      "{} {}{}", KindName(job), job.name(),
      job.kind() == v1::Job::KIND_EXTRACTOR ? " of " + job.source() : "");
}

// Finds the problems of one source system.
class Inspection {
 public:
  Inspection(const SystemStatus& system, const AgeLimit& limit)
      : system_(system), limit_(limit) {
    for (const v1::JobStatus& status : system.jobs) {
      const v1::Job& job = status.job();
      if (job.kind() == v1::Job::KIND_EXTRACTOR) {
        extractor_jobs_[{job.source(), job.name()}] = &status;
      } else {
        consumers_[job.name()] = &status;
        pipeline_homes_.insert(job.source());
      }
    }
  }

  std::vector<v1::Problem> Run() {
    if (!system_.read.ok()) {
      Add({}, {"system_unavailable", kCritical, "Unavailable",
               fmt::format("source system {}: {}", system_.name,
                           MessageOf(system_.read)),
               ReasonOf(system_.read) == Reason::kDamaged ? kHowToMendDamage
                                                          : kHowToOutwait});
      return std::move(problems_);
    }
    for (const v1::SubscriptionStatus& subscription : system_.subscriptions) {
      if (!subscription.temporary()) {
        InspectSubscription(subscription);
      }
    }
    for (const v1::ExtractorStatus& extractor : system_.extractors) {
      InspectExtractor(extractor);
    }
    for (const v1::JobStatus& job : system_.jobs) {
      InspectJob(job);
    }
    return std::move(problems_);
  }

 private:
  void InspectSubscription(const v1::SubscriptionStatus& status) {
    const std::string& name = status.subscription().name();
    v1::Problem subject;
    subject.set_subscription(name);
    const auto add = [&](Finding finding) {
      finding.message =
          fmt::format("subscription {}: {}", name, finding.message);
      Add(subject, std::move(finding));
    };
    const v1::JobStatus& job = FindJob(consumers_, name);
    const v1::Request& request = status.open_request();
    if (!status.cut_off().empty()) {
      explained_.insert(name);
      add({"cut_off",
           kCritical,
           "Cut off",
           "cut off: " + status.cut_off(),
           "It needs a new init. Reset it, and then run its consumer again.",
           {Command("reset " + name), StartCommand(job)}});
    } else if (request.state() == v1::REQUEST_STATE_FAILED) {
      explained_.insert(name);
      add({"request_failed",
           kCritical,
           "Failed",
           FailureOf(request, job),
           "Nothing is lost. Remove the cause. " + HowToRetry(job) +
               HowToPassARow(job),
           {StartCommand(job)}});
    }
    if (!status.set_aside_rows().empty()) {
      add(SetAsideRows(status));
    }
    if (IsTooOld(status.oldest_pending_time(), job)) {
      add(OldBacklog(status, job));
    }
  }

  // A retry may fail for another cause, before it has repeated the request.
  static std::string FailureOf(const v1::Request& request,
                               const v1::JobStatus& job) {
    const std::string& latest = job.report().error();
    const bool has_new_cause =
        !latest.empty() && latest.find(request.message()) == std::string::npos;
    return fmt::format("{} {} failed: {}{}",
                       request.has_start() ? "delta" : "init", request.id(),
                       request.message().empty() ? "the consumer gave no reason"
                                                 : request.message(),
                       has_new_cause ? "; its job now says: " + latest : "");
  }

  static Finding SetAsideRows(const v1::SubscriptionStatus& status) {
    std::set<std::string> parts;
    for (const auto& [source, rows] : status.set_aside_rows()) {
      parts.insert(fmt::format("{} of {}", Counted(rows, "row"), source));
    }
    return {
        "set_aside", kWarning, "Rows set aside",
        fmt::format("{} set aside", fmt::join(parts, ", ")),
        "The target's totals lack them. Its errors tables say why. Correct the "
        "rows in the source, or the rules."};
  }

  Finding OldBacklog(const v1::SubscriptionStatus& status,
                     const v1::JobStatus& job) const {
    Finding finding = {
        "old_backlog", kCritical, "Stuck",
        fmt::format("its backlog of {} is {} old",
                    Counted(status.pending().records(), "record"),
                    Roughly(AgeOf(status.oldest_pending_time())))};
    if (!status.awaits_collection_of().empty()) {
      finding.label = "Not collected";
      finding.advice =
          "Its consumer cannot have the records before a collective run. "
          "Collect them now, and give the DataSource collect_every.";
      finding.commands = {Command("collect " + status.awaits_collection_of())};
    } else if (!status.awaited_sources().empty()) {
      finding.advice = fmt::format(
          "It waits for a snapshot of {}. Push one, or run "
          "that DataSource's extractor or pipeline.",
          status.awaited_sources(0));
    } else {
      finding.advice = fmt::format(
          "Nothing is lost. {} If it is gone for good, `{}` frees its records.",
          IsAlive(job) ? "Its consumer lives, so see what it waits for, such "
                         "as a lock in the target."
                       : "Start its consumer again.",
          job.job().kind() == v1::Job::KIND_PIPELINE
              ? RetireCommand(job.job())
              : Command("unsubscribe " + status.subscription().name()));
      finding.commands = {StartCommand(job)};
    }
    return finding;
  }

  // What the extractor's own runs have stored. Older clients report no more.
  void InspectExtractor(const v1::ExtractorStatus& status) {
    v1::Job name;
    name.set_kind(v1::Job::KIND_EXTRACTOR);
    name.set_name(status.job());
    name.set_source(status.source());
    const std::pair key(status.source(), status.job());
    const v1::JobStatus& job = FindJob(extractor_jobs_, key);
    if (status.retained_log_bytes() > kMaxRetainedLogBytes) {
      AddAbout(name, {"log_retained", kWarning, "Log retained",
                      fmt::format("its source keeps {} GiB of log for it",
                                  status.retained_log_bytes() >> 30),
                      "Make sure that it runs and catches up, before the "
                      "source's disk is full."});
    }
    if (pipeline_homes_.contains(status.source())) {
      return;
    }
    // Another process may have run it since this one reported its error.
    const bool has_reported_failure =
        !job.report().error().empty() &&
        FromWire(job.last_error_time()) > FromWire(status.success_time());
    if (status.failing() || has_reported_failure) {
      AddAbout(name, Failure(name, job,
                             status.failing() ? status.error()
                                              : job.report().error()));
    }
    const bool is_excused =
        job.report().has_interval() ||
        job.report().state() == v1::JobReport::STATE_STOPPED;
    if (!job.silent() && (limit_.is_asked_for || !is_excused) &&
        IsTooOld(status.success_time(), job)) {
      Finding finding = Silence(name, job);
      finding.severity = kWarning;
      finding.message = fmt::format("its last success was {} ago",
                                    Roughly(AgeOf(status.success_time())));
      AddAbout(name, std::move(finding));
    }
  }

  void InspectJob(const v1::JobStatus& status) {
    const v1::Job& job = status.job();
    const v1::JobReport& report = status.report();
    const bool is_failing = !report.error().empty();
    if (is_failing && job.kind() != v1::Job::KIND_EXTRACTOR &&
        !explained_.contains(job.name())) {
      AddAbout(job, Failure(job, status, report.error()));
    }
    // A job that has ended with an error is silent for that reason.
    const bool has_ended_with_error =
        is_failing && report.state() == v1::JobReport::STATE_ENDED;
    if (status.silent() && !has_ended_with_error) {
      AddAbout(job, Silence(job, status));
    }
    for (const v1::JobReport::Table& table : report.tables()) {
      if (!table.frozen().empty()) {
        AddAbout(
            job,
            {"table_frozen", kWarning, "Table frozen",
             fmt::format("{} no longer follows its source, because {}",
                         table.name(), table.frozen()),
             "Its rows stay in the target. Mend the table in the source, or "
             "exclude it in the pipeline's file."});
      }
    }
  }

  Finding Failure(const v1::Job& job, const v1::JobStatus& status,
                  const std::string& error) const {
    return {KindName(job) + "_failed",
            kCritical,
            "Failed",
            "failed: " + (error.empty() ? "it gave no reason" : error),
            fmt::format("Remove the cause. {}{}", HowToRetry(status),
                        IsAlive(status) ? "" : HowToRetire(job)),
            {StartCommand(status)}};
  }

  Finding Silence(const v1::Job& job, const v1::JobStatus& status) const {
    return {
        KindName(job) + "_silent",
        kCritical,
        "Silent",
        fmt::format("it has not reported for {}",
                    Roughly(AgeOf(status.report_time()))),
        fmt::format("Start it again{}.{}", OnHost(status), HowToRetire(job)),
        {StartCommand(status)}};
  }

  static bool IsAlive(const v1::JobStatus& job) {
    return job.report().state() == v1::JobReport::STATE_RUNNING &&
           !job.silent();
  }

  static std::string OnHost(const v1::JobStatus& job) {
    return job.report().host().empty() ? "" : " on " + job.report().host();
  }

  static std::string HowToRetry(const v1::JobStatus& job) {
    return IsAlive(job)
               ? fmt::format("The job{} tries again by itself.", OnHost(job))
               : fmt::format("Then run it again{}.", OnHost(job));
  }

  static std::string StartCommand(const v1::JobStatus& job) {
    return IsAlive(job) ? "" : job.report().command();
  }

  // A request is repeated as it was, so a later correction stays behind it.
  std::string HowToPassARow(const v1::JobStatus& job) const {
    return job.job().kind() != v1::Job::KIND_PIPELINE
               ? ""
               : fmt::format(
                     " If you correct a refused row in the source, "
                     "also reload its table with `{}`.",
                     Command(fmt::format("reset {} --source DATASOURCE",
                                         job.job().name())));
  }

  // This is no part of the commands, which must be safe to paste all at once.
  std::string HowToRetire(const v1::Job& job) const {
    return fmt::format(" If the job is retired, run `{}` instead.",
                       RetireCommand(job));
  }

  std::string RetireCommand(const v1::Job& job) const {
    if (job.kind() == v1::Job::KIND_PIPELINE) {
      return Command("pipeline remove FILE");
    }
    return Command(fmt::format("job remove {} {}{}", KindName(job), job.name(),
                               job.kind() == v1::Job::KIND_EXTRACTOR
                                   ? " --source " + job.source()
                                   : ""));
  }

  // It always names the source system, since $DELTAQ_SYSTEM may name another.
  // No name has a character that a shell would act on.
  std::string Command(std::string_view words) const {
    return fmt::format("deltaq --system {} {}", system_.name, words);
  }

  absl::Duration AgeOf(const google::protobuf::Timestamp& time) const {
    return limit_.now - FromWire(time);
  }

  // A job that runs seldom may miss one run.
  bool IsTooOld(const google::protobuf::Timestamp& time,
                const v1::JobStatus& job) const {
    const absl::Duration allowed =
        limit_.is_asked_for
            ? limit_.max_age
            : std::max(limit_.max_age, 2 * FromWire(job.report().interval()));
    return time.seconds() != 0 && AgeOf(time) > allowed;
  }

  // Returns an empty status for a job that has never reported.
  template <typename Key>
  static const v1::JobStatus& FindJob(
      const std::map<Key, const v1::JobStatus*>& jobs, const Key& key) {
    const auto found = jobs.find(key);
    return found == jobs.end() ? v1::JobStatus::default_instance()
                               : *found->second;
  }

  void AddAbout(const v1::Job& job, Finding finding) {
    v1::Problem subject;
    *subject.mutable_job() = job;
    if (job.kind() == v1::Job::KIND_EXTRACTOR) {
      subject.set_source(job.source());
    } else {
      subject.set_subscription(job.name());
    }
    finding.message = fmt::format("{}: {}", TitleOf(job), finding.message);
    Add(std::move(subject), std::move(finding));
  }

  void Add(v1::Problem subject, Finding finding) {
    subject.set_system(system_.name);
    problems_.push_back(ProblemOf(std::move(finding), std::move(subject)));
  }

  const SystemStatus& system_;
  const AgeLimit& limit_;
  // By subscription, and by DataSource and name.
  std::map<std::string, const v1::JobStatus*> consumers_;
  std::map<std::pair<std::string, std::string>, const v1::JobStatus*>
      extractor_jobs_;
  // The DataSources whose extractors are only the positions of pipelines.
  std::set<std::string> pipeline_homes_;
  // The subscriptions with a problem that also explains their job's failure.
  std::set<std::string> explained_;
  std::vector<v1::Problem> problems_;
};

}  // namespace

std::vector<v1::Problem> FindProblems(const SystemStatus& system,
                                      const AgeLimit& limit) {
  return Inspection(system, limit).Run();
}

std::vector<v1::Problem> FindProblems(const v1::DescribeServerResponse& server,
                                      bool space_is_low) {
  constexpr const char* kHowToMakeRoom =
      "Give the store more room, or load or remove the subscriptions that hold "
      "up clean-up.";
  std::vector<v1::Problem> problems;
  for (const auto& database : server.databases()) {
    if (!database.trouble().empty()) {
      problems.push_back(ProblemOf(
          {"database_down", kCritical, "Database down",
           fmt::format("database {}: {}", database.name(), database.trouble()),
           "Start it or fail it over. Its source systems then come back by "
           "themselves."}));
    }
  }
  if (server.full()) {
    problems.push_back(ProblemOf({"store_full", kCritical, "Full",
                                  "the store is full, and pushes are refused",
                                  kHowToMakeRoom}));
  } else if (!server.not_ready().empty() && problems.empty()) {
    problems.push_back(ProblemOf(
        {"server_not_ready", kCritical, "Not ready",
         "the server is not ready: " + server.not_ready(),
         "It recovers by itself once the cause is gone. Its log says more."}));
  }
  // On a large disk, a quarter of the store warns sooner than the reserve does.
  const bool is_getting_full =
      space_is_low || (server.has_free_bytes() &&
                       server.free_bytes() < server.used_bytes() / 4);
  if (is_getting_full && !server.full()) {
    problems.push_back(
        ProblemOf({"store_low", kWarning, "Low on space",
                   "the store is running out of space", kHowToMakeRoom}));
  }
  return problems;
}

}  // namespace deltaq::server
