#include "client/extract/extractor.h"

#include <condition_variable>
#include <thread>

#include "base/mutex.h"
#include "base/try.h"
#include "client/extract/installation.h"
#include "client/extract/run.h"
#include "client/odata/service.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

// Calls `run` until `stop`. The interval is measured from one start to the
// next. Starts that were missed because a run took longer are not made up for.
void Repeat(absl::Duration interval, const std::stop_token& stop,
            const std::function<void()>& run) {
  // The mutex guards nothing. A wait that a stop token can end needs one.
  Mutex mutex;
  std::condition_variable_any stopped;
  while (!stop.stop_requested()) {
    const auto next =
        std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(interval);
    run();
    const MutexLock lock(mutex);
    stopped.wait_until(mutex, stop, next, [] { return false; });
  }
}

absl::Status ReportFailure(const Context& context, absl::Status status) {
  // A run that has lost to another has not failed.
  if (ReasonOf(status) != Reason::kPointerMoved) {
    context.options.on_outcome(status);
  }
  if (!status.ok() && !absl::IsCancelled(status)) {
    context.options.on_notice(
        fmt::format("the run failed: {}", MessageOf(status)));
  }
  return status;
}

}  // namespace

std::string RunReport::Summary() const {
  std::vector<std::string> scope;
  if (!file.empty()) {
    scope.push_back(file);
  }
  if (snapshot) {
    scope.emplace_back("snapshot");
  }
  if (after) {
    scope.push_back("after " + *after);
  }
  if (through) {
    scope.push_back("up to " + *through);
  }
  std::string text =
      fmt::format("{}{}{} read, {} selected", fmt::join(scope, ", "),
                  scope.empty() ? "" : ": ", read, selected);
  if (held_back > 0) {
    text += fmt::format(", {} after the window", held_back);
  }
  if (without_value > 0) {
    text += fmt::format(", {} left out with a null delta field", without_value);
  }
  return text;
}

void Context::NoticeOnce(const std::string& text) const {
  if (given_notices.insert(text).second) {
    options.on_notice(text);
  }
}

Extractor::Extractor(const Client& client, Job job, ExtractorOptions options)
    : context_{std::move(job), std::move(options), Producer(client),
               Admin(client)},
      inbox_(context_.job) {}

absl::Status Extractor::RunOnce() {
  // If another run commits first, this one is tried again, because the other
  // may have read the source before this one was asked for. The job has not
  // failed.
  absl::Status status = TryRun(/*after_conflict=*/false);
  for (int tries = 1; tries < 5 && (ReasonOf(status) == Reason::kPointerMoved ||
                                    sql::IsBusy(status));
       ++tries) {
    status = TryRun(ReasonOf(status) == Reason::kPointerMoved);
  }
  if (!status.ok() && ReasonOf(status) != Reason::kPointerMoved &&
      !IsUnreachable(status) && !absl::IsCancelled(status)) {
    context_.producer
        .FailExtractor(context_.job.source, context_.job.name,
                       MessageOf(status))
        .IgnoreError();
  }
  return status;
}

absl::Status Extractor::TryRun(bool after_conflict) {
  const Job& job = context_.job;
  if (job.origin == Job::Origin::kFiles) {
    return RunFiles(context_, inbox_);
  }
  DQ_ASSIGN(Run run, Run::Start(context_));
  if (after_conflict) {
    run.PreferConcurrent();
  }
  if (job.origin == Job::Origin::kCommand) {
    return RunCommand(run);
  }
  if (job.origin == Job::Origin::kOData) {
    return RunOData(run);
  }
  return job.change_pointers ? RunChangePointers(run) : RunTable(run);
}

absl::Status Extractor::Follow(const std::stop_token& stop) {
  DQ_TRY(context_.producer.Describe(context_.job.source).status());
  Repeat(context_.job.every.value_or(kUsualInterval), stop,
         [this] { ReportFailure(context_, RunOnce()).IgnoreError(); });
  return absl::OkStatus();
}

absl::Status Extractor::Serve(const std::stop_token& stop) {
  const Job& job = context_.job;
  // The timer and the requests take turns with context_ and inbox_.
  Mutex running;
  const auto run = [&] {
    const MutexLock lock(running);
    return ReportFailure(context_, RunOnce());
  };
  std::jthread timer;
  if (job.every) {
    timer = std::jthread([&](const std::stop_token& done) {
      Repeat(*job.every, done, [&] { run().IgnoreError(); });
    });
  }
  // A run that outlasts the server's limit goes on: the consumer's call has
  // failed by then, but its next one finds the work done.
  return context_.producer.ServeExtractor(
      {.source = job.source,
       .job = job.name,
       .run = [&](absl::Duration /*time_limit*/) { return run(); },
       .on_attached =
           [&] {
             context_.options.on_notice(
                 fmt::format("attached to {}", job.source));
           }},
      stop);
}

absl::StatusOr<std::optional<std::string>> Extractor::SetPointer(
    std::string_view text) {
  const Job& job = context_.job;
  std::optional<std::string> pointer;
  if (text != "never") {
    if (!job.generic_delta) {
      return Error(Reason::kInvalidArgument,
                   "without [generic_delta], the pointer can only be set to "
                   "never");
    }
    DQ_ASSIGN(pointer, ParsePointer(*job.generic_delta, text, absl::Now()));
  }
  DQ_TRY(context_.admin.SetExtractorPointer(job.source, job.name, pointer));
  return pointer;
}

absl::StatusOr<bool> Extractor::Install() {
  if (context_.job.origin == Job::Origin::kOData) {
    return Error(Reason::kInvalidArgument,
                 "an OData service needs no --install: the first run "
                 "subscribes to it");
  }
  DQ_ASSIGN(const SourceDescription source,
            context_.producer.Describe(context_.job.source));
  DQ_ASSIGN(const auto database, OpenDatabase(context_.job));
  return InstallTriggers(*database, context_, source);
}

absl::StatusOr<bool> Extractor::Uninstall() {
  if (context_.job.origin == Job::Origin::kOData) {
    return odata::Service(context_.job.odata).Terminate();
  }
  DQ_ASSIGN(const auto database, OpenDatabase(context_.job));
  return UninstallTriggers(*database, context_);
}

}  // namespace deltaq::extract
