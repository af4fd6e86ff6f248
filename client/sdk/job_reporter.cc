#include "deltaq/job_reporter.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <thread>
#include <utility>

#include "base/mutex.h"
#include "base/utf8.h"
#include "client/sdk/call.h"
#include "model/wire/wire.h"

namespace deltaq {
namespace {

constexpr absl::Duration kShortestHeartbeat = absl::Seconds(3);
constexpr absl::Duration kLongestHeartbeat = absl::Minutes(1);
// A run that is over by then needs only its last report.
constexpr absl::Duration kFirstReportDelay = absl::Seconds(1);
constexpr absl::Duration kPauseAfterLostReport = absl::Seconds(1);
constexpr absl::Duration kReportTimeout = absl::Seconds(2);

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return utf8::ReplaceInvalid(name.data());
}

bool IsTroubleWithServer(const absl::Status& error) {
  const Reason reason = ReasonOf(error);
  return IsUnreachable(error) || reason == Reason::kNotOwner ||
         reason == Reason::kOverloaded;
}

}  // namespace

class JobReporter::State {
 public:
  State(std::shared_ptr<ServerPool> pool, JobOptions options)
      : pool_(std::move(pool)),
        options_(std::move(options)),
        heartbeat_(std::clamp(options_.interval.value_or(absl::ZeroDuration()),
                              kShortestHeartbeat, kLongestHeartbeat)),
        errors_(options_.parts),
        thread_([this](const std::stop_token& stop) { ReportUntil(stop); }) {}

  void NoteOutcome(const absl::Status& outcome, size_t part) {
    if (IsTroubleWithServer(outcome) || absl::IsCancelled(outcome)) {
      return;
    }
    std::string error = utf8::ReplaceInvalid(MessageOf(outcome));
    if (!outcome.ok() && error.empty()) {
      error = outcome.ToString();
    }
    const MutexLock lock(mutex_);
    const std::optional<std::string> before =
        std::exchange(errors_.at(part), error);
    // Only a change between success and failure is worth a report of its own.
    if (!before || before->empty() != error.empty()) {
      has_news_ = true;
      news_.notify_all();
    }
  }

  void ReportSoon() {
    const MutexLock lock(mutex_);
    has_news_ = true;
    news_.notify_all();
  }

  void ForgetOutcomes() {
    const MutexLock lock(mutex_);
    std::ranges::fill(errors_, std::nullopt);
  }

  void SendLast(v1::JobReport::State state,
                const std::optional<absl::Status>& outcome) {
    thread_ = std::jthread();
    if (outcome) {
      if (IsUnreachable(*outcome)) {
        return;
      }
      for (size_t part = 0; part < options_.parts; ++part) {
        NoteOutcome(part == 0 ? *outcome : absl::OkStatus(), part);
      }
    }
    // In a cluster, the first attempt may only find the owner.
    if (absl::IsUnavailable(Send(state))) {
      Send(state).IgnoreError();
    }
  }

 private:
  void ReportUntil(const std::stop_token& stop) {
    for (absl::Duration pause = kFirstReportDelay; AwaitNews(pause, stop);) {
      const bool is_delivered = Send(v1::JobReport::STATE_RUNNING).ok();
      pause = is_delivered ? heartbeat_
                           : std::min(heartbeat_, kPauseAfterLostReport);
    }
  }

  // Returns false once it is stopped.
  bool AwaitNews(absl::Duration longest, const std::stop_token& stop) {
    const MutexLock lock(mutex_);
    news_.wait_for(mutex_, stop, absl::ToChronoMilliseconds(longest),
                   [this]()
                       ABSL_NO_THREAD_SAFETY_ANALYSIS { return has_news_; });
    has_news_ = false;
    return !stop.stop_requested();
  }

  v1::ReportJobRequest Describe(v1::JobReport::State state) {
    v1::ReportJobRequest request;
    request.set_system(pool_->options().system);
    request.mutable_job()->set_kind(options_.kind);
    request.mutable_job()->set_name(utf8::ReplaceInvalid(options_.name));
    request.mutable_job()->set_source(utf8::ReplaceInvalid(options_.source));
    v1::JobReport& report = *request.mutable_report();
    report.set_state(state);
    if (options_.interval) {
      *report.mutable_interval() = ToWire(*options_.interval);
    }
    *report.mutable_heartbeat() = ToWire(heartbeat_);
    report.set_host(HostName());
    report.set_command(utf8::IsValid(options_.command) ? options_.command : "");
    if (options_.describe) {
      options_.describe(report);
    }
    const MutexLock lock(mutex_);
    for (const std::optional<std::string>& error : errors_) {
      if (error && !error->empty()) {
        report.mutable_error()
            ->append(report.error().empty() ? "" : "; ")
            .append(*error);
      }
    }
    report.set_has_no_outcome(
        report.error().empty() &&
        std::count(errors_.begin(), errors_.end(), std::nullopt) != 0);
    return request;
  }

  // Makes one attempt. It is never cancelled, since a report that arrived after
  // the last one would say that the job still runs.
  absl::Status Send(v1::JobReport::State state) {
    const v1::ReportJobRequest request = Describe(state);
    const std::shared_ptr<Endpoint> endpoint = pool_->Current();
    grpc::ClientContext context;
    pool_->Authorize(context);
    context.set_deadline(DeadlineIn(kReportTimeout));
    v1::ReportJobResponse response;
    absl::Status status =
        pool_->StatusOf(endpoint->stub<v1::Admin::Stub>().ReportJob(
                            &context, request, &response),
                        context);
    if (IsUnreachable(status) || ReasonOf(status) == Reason::kNotOwner) {
      pool_->MoveOnFrom(*endpoint, status);
    }
    return status;
  }

  const std::shared_ptr<ServerPool> pool_;
  const JobOptions options_;
  const absl::Duration heartbeat_;

  Mutex mutex_;
  std::condition_variable_any news_;
  bool has_news_ ABSL_GUARDED_BY(mutex_) = false;
  // For each part: nullopt before its first outcome, and empty after a success.
  std::vector<std::optional<std::string>> errors_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;
};

JobReporter::JobReporter(const Client& client, JobOptions options)
    : state_(std::make_unique<State>(client.pool_, std::move(options))) {}

JobReporter::~JobReporter() = default;

void JobReporter::NoteOutcome(const absl::Status& outcome, size_t part) {
  state_->NoteOutcome(outcome, part);
}

void JobReporter::ReportSoon() { state_->ReportSoon(); }

void JobReporter::ForgetOutcomes() { state_->ForgetOutcomes(); }

void JobReporter::End(const absl::Status& outcome) {
  state_->SendLast(v1::JobReport::STATE_ENDED, outcome);
}

void JobReporter::StopOnPurpose() {
  state_->SendLast(v1::JobReport::STATE_STOPPED, std::nullopt);
}

}  // namespace deltaq
