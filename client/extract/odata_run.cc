// A run of a job that reads an ODP service over OData. The job's pointer is the
// service's cursor.

#include "base/try.h"
#include "client/extract/run.h"
#include "client/odata/service.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

constexpr size_t kServiceBatchBytes = size_t{1} << 20;

enum class Extraction : uint8_t {
  kFull,
  kInit,
  kDelta,
  // A delta that follows another at once. It commits nothing if it is empty.
  kSecondDelta,
};

// Begins the run anew, reads, and commits.
absl::Status Extract(Run& run, odata::Service& service, Extraction extraction) {
  const SourceDescription& source = run.source();
  run.report().selected = 0;
  DQ_TRY(run.Begin());
  RecordBatch batch(source.schema);
  odata::RecordDecoder decoder(
      {.set = run.job().odata.address.set,
       .schema = source.schema,
       .process =
           run.snapshot() ? nullptr : FindProcess(source.definition.process),
       .keeps_state = source.definition.keep_state,
       .is_delta = extraction >= Extraction::kDelta},
      [&](RecordMode mode, std::span<const Value> values) {
        batch.Add(mode, values);
        if (batch.bytes() >= kServiceBatchBytes) {
          DQ_TRY(run.Add(batch));
          batch.Clear();
        }
        return absl::OkStatus();
      });
  std::optional<std::string> cursor;
  if (extraction == Extraction::kFull) {
    DQ_TRY(service.ReadFull(decoder));
    // A delta from an earlier token would repeat what this snapshot has.
    if (run.pointer()) {
      cursor = "snapshot";
    }
  } else if (extraction == Extraction::kInit) {
    DQ_ASSIGN(cursor, service.ReadInit(decoder));
  } else {
    DQ_ASSIGN(cursor, service.ReadDelta(run.pointer().value_or(""), decoder));
  }
  if (extraction == Extraction::kSecondDelta && decoder.entities() == 0) {
    return absl::OkStatus();
  }
  DQ_TRY(run.Add(batch));
  run.report().read = decoder.entities();
  return run.Commit(cursor);
}

// A service may drop a token once another run of the job has gone on from it.
// An init would then replace a subscription that works.
absl::Status CheckPointerStays(const Run& run) {
  DQ_ASSIGN(const v1::GetExtractorResponse known,
            run.context().producer.GetExtractor(run.job().source,
                                                run.job().name, {}));
  return known.extractor().pointer() == run.pointer()
             ? absl::OkStatus()
             : Error(Reason::kPointerMoved,
                     "another run of the job has moved its pointer");
}

// The delta that `first` has committed may only have repeated one that an
// earlier run failed to store.
absl::Status ExtractRest(Run& first, odata::Service& service) {
  if (first.report().pointer == first.pointer()) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(Run second, Run::Start(first.context()));
  if (second.snapshot() || second.pointer() != first.report().pointer) {
    return Error(Reason::kPointerMoved,
                 "the job has changed between two deltas");
  }
  return Extract(second, service, Extraction::kSecondDelta);
}

}  // namespace

absl::Status RunOData(Run& run) {
  const Job& job = run.job();
  const DataSource& definition = run.source().definition;
  const Process* process = FindProcess(definition.process);
  if (process == nullptr || (run.snapshot() && !definition.keep_state)) {
    return Error(Reason::kNeedsState,
                 fmt::format("a snapshot of {} needs keep_state = true",
                             definition.name));
  }
  odata::Service service(job.odata, run.context().options.stop);
  if (job.snapshot || process->modes.empty()) {
    return Extract(run, service, Extraction::kFull);
  }
  if (run.pointer() && !run.snapshot()) {
    absl::Status delta = Extract(run, service, Extraction::kDelta);
    if (!odata::NeedsNewInit(delta)) {
      return delta.ok() ? ExtractRest(run, service) : delta;
    }
    DQ_TRY(CheckPointerStays(run));
    if (!definition.keep_state) {
      return Error(
          Reason::kNeedsState,
          fmt::format("{}. {} keeps no state, so a new init would repeat rows "
                      "and miss deletions. Create it anew and load its targets "
                      "again, or accept that with --set-pointer never",
                      MessageOf(delta), definition.name));
    }
    run.context().options.on_notice(fmt::format(
        "warning: {}; taking a new init as a snapshot", MessageOf(delta)));
  }
  if (definition.keep_state) {
    run.MakeSnapshot(/*allow_mass_delete=*/false);
  }
  return Extract(run, service, Extraction::kInit);
}

}  // namespace deltaq::extract
