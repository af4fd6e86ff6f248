#include "client/pipeline/run.h"

#include <algorithm>
#include <iterator>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/pipeline/definitions.h"
#include "client/pipeline/delivery.h"
#include "client/pipeline/obstacles.h"
#include "client/pipeline/target_obstacles.h"
#include "client/sdk/retry.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

constexpr absl::Duration kFirstRunPause = absl::Milliseconds(50);
constexpr absl::Duration kLongestRunPause = absl::Seconds(5);
constexpr absl::Duration kPatienceOfOneRun = absl::Seconds(30);

bool MayPass(const absl::Status& error) {
  return sql::IsTemporary(error) || IsRetryable(error) ||
         ReasonOf(error) == Reason::kPointerMoved;
}

// Says why the next attempt comes, and waits for it. Attempts that follow each
// other closely wait longer each time, and repeat no message.
class Backoff {
 public:
  explicit Backoff(const Context& context) : context_(context) {}

  // Returns for how long attempts have been failing.
  absl::Duration NoteFailure(absl::Time attempt_start) {
    if (absl::Now() - attempt_start > kLongestRunPause ||
        last_message_.empty()) {
      first_failure_ = absl::Now();
      pause_ = kFirstRunPause;
      last_message_.clear();
    }
    return absl::Now() - first_failure_;
  }

  void Wait(const absl::Status& error) {
    if (std::exchange(last_message_, MessageOf(error)) != MessageOf(error)) {
      context_.on_notice(last_message_ + "; trying again");
    }
    Pause(pause_, context_.stop);
    pause_ = std::min(2 * pause_, kLongestRunPause);
  }

 private:
  const Context& context_;
  absl::Time first_failure_;
  absl::Duration pause_;
  std::string last_message_;
};

// Opens the source, and makes sure that nothing is in the way. So a pipeline
// that cannot work creates nothing, and takes the turn from nobody.
absl::StatusOr<std::unique_ptr<Source>> OpenUsableSource(
    const Context& context) {
  DQ_ASSIGN(std::unique_ptr<Source> source, OpenSource(context));
  DQ_ASSIGN(const Memory memory, FetchMemory(context));
  DQ_ASSIGN(const auto in_name, FindNameObstacles(context, memory));
  DQ_TRY(RefuseObstacles(in_name));
  DQ_ASSIGN(const SourceReport report,
            source->Inspect(memory.position, memory.tables));
  std::vector<Obstacle> obstacles = report.obstacles;
  std::ranges::move(FindFileObstacles(context.pipeline, memory.tables, report),
                    std::back_inserter(obstacles));
  DQ_ASSIGN(std::vector<Obstacle> in_target,
            FindObstaclesToCopies(context, source->database(), memory, report));
  std::ranges::move(in_target, std::back_inserter(obstacles));
  DQ_TRY(RefuseObstacles(obstacles));
  return source;
}

// One attempt, from the connection to the source to the release of the turn.
struct Attempt {
  absl::Status Make(const Context& context, const Work& work,
                    Delivery* delivery) {
    DQ_ASSIGN(source, OpenUsableSource(context));
    const Tenure tenure =
        delivery != nullptr ? Tenure::kUntilStopped : Tenure::kOneTask;
    DQ_ASSIGN(const std::unique_ptr<Turn> turn, Turn::Take(context, tenure));
    has_had_turn = true;
    if (delivery != nullptr) {
      turn->on_layout = [delivery](const Tables& tables) {
        delivery->SetLayout(TargetLayout::Of(tables));
      };
    }
    absl::Status status = TidyDefinitions(*turn);
    if (status.ok()) {
      status = work(*source, *turn);
    }
    DQ_ASSIGN(will_copy_again, turn->NoteRefusedRecord(status));
    // If this fails, a process that stands by notices our silence.
    if (status.ok() || absl::IsCancelled(status)) {
      turn->Release("stopped").IgnoreError();
    }
    // A record's number in its LUW means nothing to the user of a pipeline.
    const std::optional<RecordPlace> place = PlaceOf(status);
    if (!place) {
      return status;
    }
    const bool needs_user =
        !will_copy_again && ReasonOf(status) != Reason::kMismatch;
    return Error(
        ReasonOf(status),
        fmt::format("{}: {}{}", place->source, ProblemOf(status),
                    needs_user ? ". In a pipeline, correct the row in the "
                                 "source, or exclude its column or its table"
                               : ""));
  }

  std::unique_ptr<Source> source;
  bool has_had_turn = false;
  // The error was about one table, and reading that again will mend it.
  bool will_copy_again = false;
};

// Shows the error in `deltaq status`, if the server can be told.
void ReportFailure(const Context& context, const absl::Status& error) {
  if (!IsUnreachable(error) && !absl::IsCancelled(error) &&
      ReasonOf(error) != Reason::kPointerMoved) {
    context.vital_signs->NoteSourceError(error);
    Producer(context.client)
        .FailExtractor(HomeSource(context.pipeline), kJob, MessageOf(error))
        .IgnoreError();
  }
}

// Follows the source until the command is stopped or another process takes the
// turn. `has_started` says that the pipeline has worked with this file.
absl::Status FollowWhileOurTurn(const Context& context, bool& has_started) {
  DQ_ASSIGN(const auto job, FetchJob(context));
  Delivery delivery(context);
  Backoff backoff(context);
  bool has_had_turn = false;
  while (true) {
    const absl::Time start = absl::Now();
    Attempt attempt;
    absl::Status error = attempt.Make(
        context, [](Source& source, Turn& turn) { return source.Follow(turn); },
        &delivery);
    attempt.source.reset();
    has_had_turn = has_had_turn || attempt.has_had_turn;
    if (context.stop.stop_requested()) {
      return absl::OkStatus();
    }
    if (!attempt.will_copy_again) {
      ReportFailure(context, error);
      // An address that has never answered is more likely wrong than down.
      const bool is_mistake = ReasonOf(error) == Reason::kInvalidArgument ||
                              (!has_had_turn && !(job && MayPass(error)));
      if (is_mistake && !has_started) {
        return error;
      }
      has_started = has_started || absl::Now() - start > kLongestRunPause;
      backoff.NoteFailure(start);
      if (ReasonOf(error) != Reason::kPointerMoved) {
        backoff.Wait(error);
      }
    }
    const auto now = FetchJob(context);
    if (has_had_turn && now.ok() &&
        (!*now || Turn::IsHeldByAnother(context).value_or(false) ||
         ReasonOf(error) == Reason::kPointerMoved)) {
      has_started = true;
      return absl::OkStatus();
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Source>> OpenSource(const Context& context) {
  if (odata::IsUrl(context.pipeline.source_url)) {
    return OpenODataSource(context);
  }
  return context.pipeline.method == Method::kLog ? OpenLogSource(context)
                                                 : OpenPolledSource(context);
}

absl::StatusOr<std::unique_ptr<Source>> WorkInTurn(const Context& context,
                                                   const Work& work) {
  Backoff backoff(context);
  bool has_had_turn = false;
  while (true) {
    const absl::Time start = absl::Now();
    Attempt attempt;
    const absl::Status error = attempt.Make(context, work, nullptr);
    if (error.ok()) {
      return std::move(attempt.source);
    }
    attempt.source.reset();
    has_had_turn = has_had_turn || attempt.has_had_turn;
    const bool is_patient = backoff.NoteFailure(start) < kPatienceOfOneRun;
    if (context.stop.stop_requested() || !is_patient ||
        !(attempt.will_copy_again || (has_had_turn && MayPass(error)))) {
      ReportFailure(context, error);
      return error;
    }
    if (!attempt.will_copy_again) {
      backoff.Wait(error);
    }
    DQ_TRY(Turn::StandBy(context, Tenure::kOneTask));
  }
}

absl::StatusOr<std::vector<std::string>> RunOnce(const Context& context) {
  std::vector<std::string> gone;
  const auto load = [&](Source& source, Turn& turn) -> absl::Status {
    DQ_TRY(source.CatchUp(turn));
    turn.SetActivity("loading the target");
    DQ_TRY(LoadQueued(context, TargetLayout::Of(turn.tables())));
    gone.clear();
    for (const auto& [name, table] : turn.tables()) {
      if (table.memo.status() == TableMemo::STATUS_GONE) {
        gone.push_back(name.ToString());
      }
    }
    return TidyDefinitions(turn);
  };
  DQ_TRY(WorkInTurn(context, load).status());
  return gone;
}

absl::Status Follow(
    Context context,
    const std::function<absl::StatusOr<Pipeline>()>& read_file) {
  bool has_started = false;
  while (true) {
    DQ_TRY(FollowWhileOurTurn(context, has_started));
    if (context.stop.stop_requested()) {
      return absl::OkStatus();
    }
    context.on_notice("another process has taken over; standing by");
    context.vital_signs->NoteStandingBy();
    absl::Status free = Turn::StandBy(context, Tenure::kUntilStopped);
    while (IsRetryable(free) && Pause(kLongestRunPause, context.stop)) {
      free = Turn::StandBy(context, Tenure::kUntilStopped);
    }
    if (context.stop.stop_requested()) {
      return absl::OkStatus();
    }
    DQ_TRY(free);
    DQ_ASSIGN(context.pipeline, read_file());
  }
}

}  // namespace deltaq::pipeline
