#include "client/extract/run.h"

#include "base/try.h"
#include "deltaq/process.h"
#include "fmt/format.h"

namespace deltaq::extract {

absl::StatusOr<Run> Run::Start(const Context& context,
                               const std::string& ledger_entry) {
  const Job& job = context.job;
  Run run(context);
  DQ_ASSIGN(const v1::GetExtractorResponse known,
            context.producer.GetExtractor(
                job.source, job.name,
                std::span(&ledger_entry, ledger_entry.empty() ? 0 : 1)));
  // The head is fetched second, so that it covers the run that set the pointer.
  DQ_ASSIGN(run.source_, context.producer.Describe(job.source));
  const v1::ExtractorStatus& status = known.extractor();
  run.revision_ = status.revision();
  if (status.has_pointer()) {
    run.pointer_ = status.pointer();
  }
  run.in_ledger_ = known.in_ledger_size() > 0 && known.in_ledger(0);
  run.allow_mass_delete_ = context.options.allow_mass_delete;
  const Process* process = FindProcess(run.source_.definition.process);
  const bool due =
      job.snapshot_every &&
      absl::Now() - absl::FromUnixSeconds(status.snapshot_time().seconds()) >=
          *job.snapshot_every;
  const bool requested = job.snapshot || context.options.snapshot ||
                         (process != nullptr && process->modes.empty());
  // A file of changes does not become the whole content by being needed as one.
  const bool awaited =
      run.source_.awaits_snapshot && job.origin != Job::Origin::kFiles;
  run.report_.snapshot = requested || due || awaited;
  // Only the revision keeps two runs from loading the same file. And the
  // snapshot of a service is an init, whose token must become the pointer.
  run.may_be_concurrent_ = requested && job.origin != Job::Origin::kFiles &&
                           job.origin != Job::Origin::kOData;
  return run;
}

void Run::MakeSnapshot(bool allow_mass_delete) {
  report_.snapshot = true;
  allow_mass_delete_ |= allow_mass_delete;
}

absl::Status Run::OpenWindow(Window::Clock clock) {
  if (const std::optional<absl::Time> as_of = context_->options.as_of) {
    if (*as_of > clock.now) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("--as-of is in the future: the source's clock shows {}",
                      absl::FormatTime(clock.now, absl::UTCTimeZone())));
    }
    clock = {*as_of, *as_of};
  }
  if (job().generic_delta) {
    DQ_ASSIGN(window_, Window::Open(*job().generic_delta, source_.definition,
                                    pointer_, clock));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Run::Admit(std::optional<std::string_view> value,
                                bool utc) {
  ++report_.read;
  if (!window_) {
    return true;
  }
  DQ_ASSIGN(const bool within, window_->Admit(value, utc));
  return within || snapshot();
}

absl::Status Run::CheckSnapshotFits() const {
  const DataSource& definition = source_.definition;
  const Process* process = FindProcess(definition.process);
  if (job().generic_delta && process != nullptr &&
      process->images == Process::Images::kAdditive) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the rows of process {} are differences, so a "
                             "generic delta on it cannot take snapshots",
                             definition.process));
  }
  return absl::OkStatus();
}

absl::Status Run::Begin() {
  LuwOptions options;
  if (snapshot()) {
    DQ_TRY(CheckSnapshotFits());
    // An empty snapshot is harmless while the state is empty too. If our role
    // may not ask for the state's size, the server's guard applies as usual.
    const auto status = context_->admin.GetSource(job().source);
    options.content = Snapshot{
        .sources = {job().source},
        .since = source_.head,
        .allow_mass_delete =
            allow_mass_delete_ || (status.ok() && status->state_rows() == 0)};
  }
  DQ_ASSIGN(writer_, context_->producer.Begin(std::move(options)));
  return absl::OkStatus();
}

absl::Status Run::Add(const RecordBatch& records) {
  report_.selected += records.size();
  return records.empty() ? absl::OkStatus()
                         : writer_->Add(job().source, records);
}

absl::Status Run::Commit(const std::optional<std::string>& pointer,
                         const std::string& ledger_entry) {
  if (may_be_concurrent_ && !concurrent_) {
    DQ_ASSIGN(const v1::GetExtractorResponse known,
              context_->producer.GetExtractor(job().source, job().name, {}));
    concurrent_ = known.extractor().revision() != revision_;
  }
  if (!concurrent_) {
    report_.pointer = window_ ? window_->NextPointer() : pointer;
  }
  if (window_ && !snapshot()) {
    report_.after = window_->after();
    report_.through = window_->through();
    report_.held_back = window_->held_back();
    if (!window_->first_run()) {
      report_.without_value =
          std::max(report_.without_value, window_->without_value());
    }
  }
  v1::ExtractorRun run;
  run.set_source(job().source);
  run.set_job(job().name);
  run.set_revision(revision_);
  run.set_concurrent(concurrent_);
  if (report_.pointer) {
    run.set_pointer(*report_.pointer);
  }
  run.set_ledger_entry(ledger_entry);
  run.set_summary(report_.Summary());
  DQ_ASSIGN(report_.receipt, writer_->Commit(run));
  if (const uint64_t repeats = report_.receipt.overridden_rows; repeats > 0) {
    context_->options.on_notice(fmt::format(
        "warning: the key of {} is not unique in this snapshot: {} {} "
        "overridden by a later row with the same key. To refuse such a "
        "snapshot, set on_repeated_key = \"refuse\" in the definition",
        job().source, repeats, repeats == 1 ? "row was" : "rows were"));
  }
  context_->options.on_commit(report_);
  return absl::OkStatus();
}

}  // namespace deltaq::extract
