#include "client/pipeline/turn.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/sdk/retry.h"
#include "deltaq/admin.h"
#include "fmt/format.h"
#include "model/wire/wire.h"

namespace deltaq::pipeline {
namespace {

constexpr absl::Duration kLookInterval = absl::Milliseconds(250);
constexpr absl::Duration kHeartbeatInterval = absl::Seconds(2);
constexpr absl::Duration kLongestSilence = absl::Seconds(8);

const std::string& ThisProcess() {
  static const std::string id = RandomId().substr(0, 8);
  return id;
}

bool NamesAnotherHolder(const v1::ExtractorStatus& job) {
  const std::string holder = Pointer::Parse(job.pointer()).holder;
  return !holder.empty() && holder != ThisProcess();
}

absl::Status CreateHome(const Context& context) {
  const Admin admin(context.client);
  const std::string& name = context.pipeline.name;
  return admin
      .ApplySource(
          {.name = HomeSource(context.pipeline),
           .description = fmt::format(
               "Keeps the position of pipeline {}. It has no records", name),
           .process = "NEWD",
           .fields = {{.name = "unused"}}})
      .status();
}

enum class Holder : uint8_t { kNone, kSilent, kAlive };

// Watches the job until its holder releases the turn, shows a sign of life, or
// has been silent for too long.
absl::StatusOr<Holder> WatchHolder(const Context& context) {
  std::optional<std::string> first_sign;
  const absl::Time deadline = absl::Now() + kLongestSilence;
  do {
    DQ_ASSIGN(const auto job, FetchJob(context));
    if (!job || !NamesAnotherHolder(*job)) {
      return Holder::kNone;
    }
    const std::string sign = job->success_time().SerializeAsString();
    if (first_sign && sign != *first_sign) {
      return Holder::kAlive;
    }
    first_sign = sign;
    if (absl::Now() >= deadline) {
      return Holder::kSilent;
    }
  } while (Pause(kLookInterval, context.stop));
  return absl::CancelledError("the pipeline was stopped");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Turn>> Turn::Take(const Context& context,
                                                 Tenure tenure) {
  while (true) {
    DQ_ASSIGN(const auto job, FetchJob(context));
    if (!job) {
      DQ_TRY(CreateHome(context));
      continue;
    }
    auto turn = std::make_unique<Turn>(context, *job, tenure);
    const absl::Status taken = turn->Save({.names_databases = true});
    // A busy holder may commit between our look and our commit.
    if (ReasonOf(taken) == Reason::kPointerMoved &&
        !context.stop.stop_requested()) {
      continue;
    }
    DQ_TRY(taken);
    turn->keeper_ = std::jthread(
        [self = turn.get()](const auto& done) { self->KeepAlive(done); });
    DQ_ASSIGN(turn->tables_, FetchTables(context));
    return turn;
  }
}

absl::StatusOr<bool> Turn::IsHeldByAnother(const Context& context) {
  DQ_ASSIGN(const auto job, FetchJob(context));
  return job && NamesAnotherHolder(*job);
}

absl::StatusOr<bool> Turn::IsHeldByLiveProcess(const Context& context) {
  DQ_ASSIGN(const Holder holder, WatchHolder(context));
  return holder == Holder::kAlive;
}

absl::Status Turn::StandBy(const Context& context, Tenure tenure) {
  for (bool is_held = true;;) {
    DQ_ASSIGN(const auto job, FetchJob(context));
    if (!job) {
      return Error(Reason::kUnknownSource,
                   fmt::format("pipeline {} was removed from the server",
                               context.pipeline.name));
    }
    const bool takes_precedence =
        tenure == Tenure::kOneTask &&
        Pointer::Parse(job->pointer()).tenure == Tenure::kUntilStopped;
    if (!is_held || takes_precedence) {
      return absl::OkStatus();
    }
    DQ_ASSIGN(is_held, IsHeldByLiveProcess(context));
  }
}

Turn::Turn(const Context& context, const v1::ExtractorStatus& job,
           Tenure tenure)
    : context_(context),
      producer_(context.client),
      tenure_(tenure),
      position_(Pointer::Parse(job.pointer()).position),
      holder_(ThisProcess()),
      forward_stop_(context.stop, [this] { stop_.request_stop(); }),
      revision_(job.revision()),
      next_revision_(job.revision()) {}

Turn::~Turn() = default;

absl::Status Turn::Check() const {
  if (!stop_.stop_requested()) {
    return absl::OkStatus();
  }
  return context_.stop.stop_requested()
             ? absl::CancelledError("the pipeline was stopped")
             : Error(Reason::kPointerMoved,
                     "another process has taken over the pipeline");
}

v1::ExtractorRun Turn::DescribeRun() const {
  v1::ExtractorRun run;
  run.set_source(HomeSource(context_.pipeline));
  run.set_job(std::string(kJob));
  run.set_summary(activity_);
  if (retained_log_bytes_) {
    run.set_retained_log_bytes(*retained_log_bytes_);
  }
  return run;
}

absl::StatusOr<Receipt> Turn::Commit(LuwWriter& writer,
                                     const Progress& progress) {
  v1::ExtractorRun run;
  {
    const MutexLock lock(mutex_);
    run = DescribeRun();
    run.set_revision(revision_);
    next_revision_ = revision_ + 1;
  }
  const std::string position = progress.position.value_or(position_);
  run.set_pointer(Pointer{position, holder_, tenure_}.ToString());
  if (progress.commit_time) {
    *run.mutable_commit_time() = ToWire(*progress.commit_time);
  }
  for (const Table* table : progress.tables) {
    (*run.mutable_memos())[table->memo.source()] =
        table->memo.SerializeAsString();
  }
  for (const std::string& source : progress.forgotten) {
    (*run.mutable_memos())[source].clear();
  }
  if (progress.names_databases) {
    (*run.mutable_memos())[run.source()] =
        DatabasesOf(context_.pipeline).SerializeAsString();
  }
  DQ_ASSIGN(const Receipt receipt, writer.Commit(run));
  position_ = position;
  const MutexLock lock(mutex_);
  revision_ = next_revision_;
  last_commit_ = absl::Now();
  return receipt;
}

absl::Status Turn::Save(const Progress& progress) {
  DQ_ASSIGN(LuwWriter writer, producer_.Begin());
  return Commit(writer, progress).status();
}

absl::StatusOr<bool> Turn::NoteRefusedRecord(const absl::Status& error) {
  const std::optional<RecordPlace> place = PlaceOf(error);
  const bool is_misfit = ReasonOf(error) == Reason::kInvalidRecord ||
                         ReasonOf(error) == Reason::kLimitExceeded;
  if (!place || (!is_misfit && ReasonOf(error) != Reason::kMismatch)) {
    return false;
  }
  // The memos in memory may be ahead of those that are stored.
  DQ_ASSIGN(tables_, FetchTables(context_));
  const auto found = std::ranges::find_if(tables_, [&](const auto& entry) {
    return entry.second.memo.source() == place->source;
  });
  // If the types have just been chosen by the values, another try won't help.
  if (found == tables_.end() || found->second.memo.has_misfit()) {
    return false;
  }
  TableMemo& memo = found->second.memo;
  memo.set_has_misfit(is_misfit);
  memo.set_copy_reason(std::string(ProblemOf(error)));
  DQ_TRY(Save({.tables = {&found->second}}));
  return true;
}

absl::Status Turn::Release(std::string_view summary) {
  keeper_ = std::jthread();
  holder_.clear();
  SetActivity(std::string(summary));
  return Save({});
}

void Turn::SetActivity(std::string activity) {
  const MutexLock lock(mutex_);
  activity_ = std::move(activity);
}

void Turn::SetRetainedLogBytes(uint64_t bytes) {
  const MutexLock lock(mutex_);
  retained_log_bytes_ = bytes;
}

void Turn::KeepAlive(const std::stop_token& done) {
  while (Pause(kLookInterval, done)) {
    const auto job = FetchJob(context_);
    if (!job.ok()) {
      continue;
    }
    v1::ExtractorRun heartbeat;
    {
      const MutexLock lock(mutex_);
      // A lower revision is no loss: we may have committed since we asked.
      if (!*job || (*job)->revision() > next_revision_ ||
          NamesAnotherHolder(**job)) {
        stop_.request_stop();
        return;
      }
      if (absl::Now() - last_commit_ < kHeartbeatInterval) {
        continue;
      }
      last_commit_ = absl::Now();
      heartbeat = DescribeRun();
    }
    heartbeat.set_concurrent(true);
    if (auto writer = producer_.Begin(); writer.ok()) {
      writer->Commit(heartbeat).IgnoreError();
    }
  }
}

}  // namespace deltaq::pipeline
