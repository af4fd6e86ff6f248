#include "server/http/metrics.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <fstream>
#include <map>
#include <vector>

#include "absl/time/clock.h"
#include "model/wire/wire.h"
#include "prometheus/text_serializer.h"

namespace deltaq::server {
namespace {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// The samples of one scrape. A metric whose name ends in _total is a counter.
class Scrape {
 public:
  template <typename Number>
  void Add(std::string_view name, const Labels& labels, Number value,
           std::string_view help) {
    using enum prometheus::MetricType;
    auto& sample =
        Sample(name, name.ends_with("_total") ? Counter : Gauge, help);
    sample.label = labels;
    sample.counter.value = sample.gauge.value = static_cast<double>(value);
  }

  // REQUIRES: the text of `name` outlives the scrape.
  prometheus::ClientMetric& Sample(std::string_view name,
                                   prometheus::MetricType type,
                                   std::string_view help) {
    const auto [index, is_new] =
        family_indexes_.try_emplace(name, families_.size());
    if (is_new) {
      families_.push_back({std::string(name), std::string(help), type});
    }
    return families_[index->second].metric.emplace_back();
  }

  std::string Text() const {
    return prometheus::TextSerializer().Serialize(families_);
  }

 private:
  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string_view, size_t> family_indexes_;
};

void AddProcess(Scrape& scrape) {
  scrape.Add("process_cpu_seconds_total", {},
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
             "User and system CPU time.");
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
    scrape.Add("process_resident_memory_bytes", {},
               resident_pages * sysconf(_SC_PAGESIZE), "Resident memory.");
  }
}

void AddServer(Scrape& scrape, const Service::Figures& figures, bool ready) {
  const v1::DescribeServerResponse& server = figures.server;
  scrape.Add("deltaq_build_info",
             {{"store", server.store()}, {"version", server.version()}}, 1,
             "The server's version and kind of store.");
  scrape.Add("deltaq_ready", {}, ready, "Whether /readyz succeeds.");
  scrape.Add("deltaq_working_bytes", {}, figures.working_bytes,
             "The part of max_working_bytes that is in use.");
  scrape.Add("deltaq_store_low", {}, figures.space_is_low,
             "Whether space is so low that confirmed records go early.");
  scrape.Add("deltaq_store_full", {}, server.full(),
             "Whether pushes are refused for lack of space.");
  if (server.has_used_bytes()) {
    scrape.Add("deltaq_store_used_bytes", {}, server.used_bytes(),
               "Space that the store takes.");
  }
  if (server.has_free_bytes()) {
    scrape.Add("deltaq_store_free_bytes", {}, server.free_bytes(),
               "Space left to the store.");
  }
}

void AddCalls(Scrape& scrape, const CallCounts::Totals& counts) {
  for (const auto& [call, count] : counts.calls) {
    scrape.Add("deltaq_calls_total",
               {{"code", absl::StatusCodeToString(call.second)},
                {"method", std::string(call.first)}},
               count, "gRPC calls that have ended.");
  }
  auto& pushes = scrape
                     .Sample("deltaq_push_duration_seconds",
                             prometheus::MetricType::Histogram,
                             "From a push message's arrival to its answer.")
                     .histogram;
  pushes.sample_sum = counts.push_seconds;
  const auto& bounds = CallCounts::kPushBoundsSeconds;
  for (size_t i = 0; i < counts.pushes.size(); ++i) {
    pushes.sample_count += counts.pushes[i];
    pushes.bucket.push_back(
        {pushes.sample_count, i < bounds.size() ? bounds[i] : HUGE_VAL});
  }
}

void AddSources(Scrape& scrape, const std::string& system,
                const std::vector<v1::SourceStatus>& all) {
  for (const v1::SourceStatus& status : all) {
    const Labels labels = {{"source", status.source().name()},
                           {"system", system}};
    scrape.Add("deltaq_queued_luws_total", labels, status.queued().luws(),
               "LUWs ever queued.");
    scrape.Add("deltaq_queued_records_total", labels, status.queued().records(),
               "Records ever queued.");
    scrape.Add("deltaq_queued_bytes_total", labels, status.queued().bytes(),
               "Bytes ever queued, before compression.");
    scrape.Add("deltaq_retained_records", labels, status.retained().records(),
               "Records that are not cleaned up yet.");
    scrape.Add("deltaq_retained_bytes", labels, status.retained().bytes(),
               "Bytes that are not cleaned up yet, before compression.");
    scrape.Add("deltaq_waiting_records", labels, status.waiting().records(),
               "Records that wait for a collective run.");
    if (status.source().keep_state()) {
      scrape.Add("deltaq_state_rows", labels, status.state_rows(),
                 "Rows in the state.");
      scrape.Add("deltaq_corrected_mismatches_total", labels,
                 status.corrected_mismatches(),
                 "Records that did not match the state, and were corrected.");
    }
  }
}

double SecondsSince(absl::Time earlier, absl::Time later) {
  return std::max(0.0, absl::ToDoubleSeconds(later - earlier));
}

void AddSubscriptions(Scrape& scrape, const std::string& system,
                      const std::vector<v1::SubscriptionStatus>& all) {
  const absl::Time now = absl::Now();
  for (const v1::SubscriptionStatus& status : all) {
    const Labels labels = {{"subscription", status.subscription().name()},
                           {"system", system}};
    scrape.Add("deltaq_pending_luws", labels, status.pending().luws(),
               "LUWs after the pointer.");
    scrape.Add("deltaq_pending_records", labels, status.pending().records(),
               "Records after the pointer, before selections.");
    scrape.Add("deltaq_pending_bytes", labels, status.pending().bytes(),
               "Bytes after the pointer, before selections and compression.");
    scrape.Add("deltaq_pending_age_seconds", labels,
               status.has_oldest_pending_time()
                   ? SecondsSince(FromWire(status.oldest_pending_time()), now)
                   : 0,
               "Age of the oldest LUW after the pointer, or 0.");
    scrape.Add("deltaq_subscription_initialized", labels, status.initialized(),
               "Whether an init is confirmed.");
    scrape.Add("deltaq_subscription_cut_off", labels, !status.cut_off().empty(),
               "Whether the subscription needs a reset and a new init.");
    uint64_t set_aside = 0;
    for (const auto& [source, rows] : status.set_aside_rows()) {
      set_aside += rows;
    }
    scrape.Add("deltaq_subscription_set_aside_rows", labels, set_aside,
               "Rows that wait in the target's errors tables.");
    scrape.Add("deltaq_request_open", labels, status.has_open_request(),
               "Whether an init or delta is unconfirmed.");
    scrape.Add("deltaq_request_failed", labels,
               status.open_request().state() == v1::REQUEST_STATE_FAILED,
               "Whether the unconfirmed request is marked as failed.");
  }
}

void AddExtractors(Scrape& scrape, const std::string& system,
                   const std::vector<v1::ExtractorStatus>& all) {
  for (const v1::ExtractorStatus& status : all) {
    // Prometheus keeps the label "job" for itself.
    const Labels labels = {{"extractor", status.job()},
                           {"source", status.source()},
                           {"system", system}};
    scrape.Add("deltaq_extractor_failing", labels, status.failing(),
               "Whether the job's latest run failed.");
    if (status.has_success_time()) {
      scrape.Add(
          "deltaq_extractor_last_success_timestamp_seconds", labels,
          SecondsSince(absl::UnixEpoch(), FromWire(status.success_time())),
          "When the job last succeeded.");
    }
    if (status.has_retained_log_bytes()) {
      scrape.Add("deltaq_extractor_retained_log_bytes", labels,
                 status.retained_log_bytes(),
                 "How much of its log the source database keeps for the job.");
    }
  }
}

// Problems that differ only in their messages are one series.
void AddProblems(Scrape& scrape, const std::vector<v1::Problem>& problems) {
  std::map<Labels, int> counts;
  for (const v1::Problem& problem : problems) {
    Labels labels = {
        {"extractor", problem.source().empty() ? "" : problem.job().name()},
        {"kind", problem.kind()},
        {"severity", problem.critical() ? "critical" : "warning"},
        {"source", problem.source()},
        {"subscription", problem.subscription()},
        {"system", problem.system()}};
    std::erase_if(labels,
                  [](const auto& label) { return label.value.empty(); });
    ++counts[labels];
  }
  for (const auto& [labels, count] : counts) {
    scrape.Add(
        "deltaq_problem", labels, count,
        "Problems that an operator should act on, as deltaq check lists them.");
  }
}

void AddJobs(Scrape& scrape, const std::string& system,
             const std::vector<v1::JobStatus>& all) {
  for (const v1::JobStatus& status : all) {
    if (status.report().has_source_lag()) {
      scrape.Add("deltaq_pipeline_source_lag_seconds",
                 {{"subscription", status.job().name()}, {"system", system}},
                 absl::ToDoubleSeconds(FromWire(status.report().source_lag())) +
                     SecondsSince(FromWire(status.report_time()), absl::Now()),
                 "For how long the queue may lack the source's changes.");
    }
  }
}

}  // namespace

std::string RenderMetrics(const Service& service, const Caller& caller) {
  const Service::Figures figures = service.ReadFigures(caller);
  Scrape scrape;
  AddProcess(scrape);
  AddServer(scrape, figures, service.readiness().ok());
  AddCalls(scrape, figures.counts);
  AddProblems(scrape, figures.problems);
  for (const std::string& system : service.ListLoadedSystems(caller)) {
    const SystemStatus status = service.ReadStatus(caller, system);
    AddSources(scrape, system, status.sources);
    AddSubscriptions(scrape, system, status.subscriptions);
    AddExtractors(scrape, system, status.extractors);
    AddJobs(scrape, system, status.jobs);
    AddProblems(scrape, status.problems);
    scrape.Add("deltaq_system_up", {{"system", system}}, status.read.ok(),
               "Whether all figures of the source system could be read.");
  }
  return scrape.Text();
}

}  // namespace deltaq::server
