// Extractor jobs: their pointers, ledgers and last outcomes.

#include "server/ingest/extractors.h"

#include "fmt/format.h"
#include "model/rules/definition_rules.h"
#include "server/format/paging.h"
#include "server/format/reports.h"
#include "server/ingest/calls.h"
#include "server/ingest/memos.h"

namespace deltaq::server {
namespace {

constexpr size_t kMaxPointerBytes = 4096;

absl::Status CheckJob(const std::string& source, const std::string& job,
                      const std::string& pointer,
                      const Transaction& transaction) {
  DQ_TRY(transaction.FindSource(source).status());
  DQ_TRY(CheckName("job", job));
  if (pointer.size() > kMaxPointerBytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("an extractor's pointer may have at most {} bytes",
                             kMaxPointerBytes));
  }
  const size_t most = transaction.limits().max_sources;
  if (transaction.committed_extractors() >= most &&
      transaction.extractors.Find(keys::JobName(source, job)) == nullptr) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("a source system may have at most {} extractor jobs",
                    most));
  }
  return absl::OkStatus();
}

stored::Extractor& EditJob(const std::string& source, const std::string& job,
                           Transaction& transaction) {
  stored::Extractor& extractor =
      transaction.extractors.Edit(keys::JobName(source, job));
  extractor.set_source(source);
  extractor.set_job(job);
  extractor.set_retired(false);
  return extractor;
}

v1::ExtractorStatus ReportExtractor(const stored::Extractor& extractor) {
  v1::ExtractorStatus status;
  status.set_source(extractor.source());
  status.set_job(extractor.job());
  status.set_revision(extractor.revision());
  if (extractor.has_pointer()) {
    status.set_pointer(extractor.pointer());
  }
  status.set_summary(extractor.summary());
  status.set_allocated_success_time(ReportTime(extractor.success_time()));
  status.set_allocated_snapshot_time(ReportTime(extractor.snapshot_time()));
  status.set_error(extractor.error());
  status.set_allocated_error_time(ReportTime(extractor.error_time()));
  status.set_failing(extractor.failing());
  if (extractor.has_retained_log_bytes()) {
    status.set_retained_log_bytes(extractor.retained_log_bytes());
  }
  return status;
}

}  // namespace

absl::Status ListAsExtractor(const std::string& source, const std::string& job,
                             Transaction& transaction) {
  DQ_TRY(CheckJob(source, job, "", transaction));
  const auto* listed = transaction.extractors.Find(keys::JobName(source, job));
  if (listed == nullptr || listed->retired()) {
    EditJob(source, job, transaction);
  }
  return absl::OkStatus();
}

absl::Status CheckRun(const v1::ExtractorRun& run,
                      const Transaction& transaction) {
  DQ_TRY(CheckJob(run.source(), run.job(), run.pointer(), transaction));
  DQ_TRY(CheckMemos(run, transaction));
  if (run.concurrent()) {
    return run.has_pointer()
               ? Error(Reason::kInvalidArgument,
                       "a concurrent run cannot move its job's pointer")
               : absl::OkStatus();
  }
  const stored::Extractor* extractor =
      transaction.extractors.Find(keys::JobName(run.source(), run.job()));
  if (run.revision() != (extractor == nullptr ? 0 : extractor->revision())) {
    return Error(
        Reason::kPointerMoved,
        fmt::format("the pointer of job {} of {} has moved since this run "
                    "read it, so nothing was stored; run it again",
                    run.job(), run.source()));
  }
  return absl::OkStatus();
}

void RecordRun(const v1::ExtractorRun& run, bool snapshot,
               Transaction& transaction) {
  stored::Extractor& extractor = EditJob(run.source(), run.job(), transaction);
  if (!run.concurrent()) {
    extractor.set_revision(extractor.revision() + 1);
  }
  if (run.has_pointer()) {
    extractor.set_pointer(run.pointer());
  }
  extractor.set_summary(Shortened(run.summary()));
  extractor.set_success_time(absl::ToUnixMicros(transaction.now()));
  if (snapshot) {
    extractor.set_snapshot_time(extractor.success_time());
  }
  extractor.set_failing(false);
  if (run.has_retained_log_bytes()) {
    extractor.set_retained_log_bytes(run.retained_log_bytes());
  }
  RecordMemos(run, extractor, transaction);
  if (!run.ledger_entry().empty()) {
    const SourceId source =
        transaction.sources.Find(run.source())->definition->id;
    storage::WriteBatch entry;
    entry.Put(keys::Ledger(source, run.job(), run.ledger_entry()), "");
    transaction.Write(std::move(entry));
  }
}

absl::StatusOr<v1::GetExtractorResponse> GetExtractor(
    System& system, const v1::GetExtractorRequest& request) {
  DQ_TRY(CheckName("job", request.job()));
  v1::GetExtractorResponse response;
  SourceId source{};
  // The revision is read before the ledger, so that a run which comes between
  // the two makes this caller's own commit fail.
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) -> absl::Status {
    DQ_ASSIGN(const Source* found, catalog.FindSource(request.source()));
    source = found->definition->id;
    const auto job =
        catalog.extractors.find(keys::JobName(request.source(), request.job()));
    if (job != catalog.extractors.end()) {
      *response.mutable_extractor() = ReportExtractor(job->second);
    }
    return absl::OkStatus();
  }));
  response.mutable_extractor()->set_source(request.source());
  response.mutable_extractor()->set_job(request.job());
  std::vector<std::string> ledger_keys;
  for (const std::string& entry : request.ledger_entries()) {
    ledger_keys.push_back(keys::Ledger(source, request.job(), entry));
  }
  DQ_ASSIGN(const auto entries, system.store().Get(ledger_keys));
  for (const auto& entry : entries) {
    response.add_in_ledger(entry.has_value());
  }
  return response;
}

absl::StatusOr<v1::FailExtractorResponse> FailExtractor(
    System& system, const v1::FailExtractorRequest& request) {
  DQ_TRY(system.Change([&](Transaction& transaction) -> absl::Status {
    DQ_TRY(CheckJob(request.source(), request.job(), "", transaction));
    stored::Extractor& extractor =
        EditJob(request.source(), request.job(), transaction);
    extractor.set_error(Shortened(request.message()));
    extractor.set_error_time(absl::ToUnixMicros(transaction.now()));
    extractor.set_failing(true);
    return absl::OkStatus();
  }));
  return v1::FailExtractorResponse();
}

absl::StatusOr<v1::SetExtractorPointerResponse> SetExtractorPointer(
    System& system, const v1::SetExtractorPointerRequest& request) {
  DQ_TRY(system.Change([&](Transaction& transaction) -> absl::Status {
    DQ_TRY(CheckJob(request.source(), request.job(), request.pointer(),
                    transaction));
    stored::Extractor& extractor =
        EditJob(request.source(), request.job(), transaction);
    extractor.set_revision(extractor.revision() + 1);
    extractor.clear_pointer();
    if (request.has_pointer()) {
      extractor.set_pointer(request.pointer());
    }
    return absl::OkStatus();
  }));
  return v1::SetExtractorPointerResponse();
}

absl::StatusOr<v1::ListExtractorsResponse> ListExtractors(
    System& system, const v1::ListExtractorsRequest& request) {
  v1::ListExtractorsResponse response;
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    return ListByName(
        catalog.extractors, request, response,
        [&](const std::string&, const stored::Extractor& extractor) {
          if (!extractor.retired()) {
            *response.add_extractors() = ReportExtractor(extractor);
          }
          return absl::OkStatus();
        });
  }));
  return response;
}

}  // namespace deltaq::server
