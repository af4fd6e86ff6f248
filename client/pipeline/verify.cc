#include "client/pipeline/verify.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/try.h"
#include "client/pipeline/delivery.h"
#include "client/pipeline/run.h"
#include "deltaq/admin.h"
#include "deltaq/consumer.h"
#include "fmt/format.h"

namespace deltaq::pipeline {
namespace {

using Outcome = TableVerdict::Outcome;

// So many moments in a row may pass without a verdict, before we give up.
constexpr int kMostIdleMoments = 5;
constexpr size_t kComparedBatchBytes = size_t{1} << 20;
constexpr absl::Duration kPatienceForCopy = absl::Seconds(30);

absl::Status NotReady(const Context& context, std::string_view state) {
  return Error(Reason::kNeedsInit,
               fmt::format("pipeline {} {}", context.pipeline.name, state));
}

// Taking the turn would start a first copy, or throw away one that is under
// way. A short copy after a change of a table is waited for.
absl::Status AwaitCopies(const Context& context) {
  const absl::Time deadline = absl::Now() + kPatienceForCopy;
  std::optional<bool> is_running;
  while (true) {
    DQ_ASSIGN(const auto job, FetchJob(context));
    if (!job) {
      return NotReady(context,
                      "has not run yet, so there is nothing to compare");
    }
    const auto status =
        Admin(context.client).GetSubscription(context.pipeline.name);
    if (ReasonOf(status.status()) != Reason::kUnknownSubscription) {
      DQ_TRY(status.status());
    }
    const bool has_loaded =
        status.ok() && (status->initialized() || status->has_confirm_time());
    if (has_loaded && status->awaited_sources().empty()) {
      return absl::OkStatus();
    }
    if (is_running == false) {
      return has_loaded ? absl::OkStatus()
                        : NotReady(context,
                                   "has not finished its first copy; run it, "
                                   "and verify afterwards");
    }
    if (is_running == true && (!has_loaded || absl::Now() >= deadline)) {
      return NotReady(context, "is still copying; verify when it has finished");
    }
    // This takes a while, in which the copy may end.
    DQ_ASSIGN(is_running, Turn::IsHeldByLiveProcess(context));
  }
}

// Source and target, as they were at one position of the queue.
struct Moment {
  // It must outlive `source_read`.
  std::unique_ptr<Source> source;
  std::unique_ptr<SourceRead> source_read;
  std::unique_ptr<load::TransformingTarget> target;
  Position position{};
  Tables tables;
  std::map<TableName, Obstacle> left_out;
  // These are by the names of DataSources.
  std::map<std::string, v1::SourceView> views;
  // Those whose tables the target has lost, so that it takes no delta.
  std::vector<std::string> lost;
  // Those of which the target lacks records or changes for that reason.
  std::set<std::string> behind;
};

// Leaves out the key that the pipeline gives to a table without one. Its rows
// then count as a multiset.
v1::SourceView OwnColumnsOf(const Table& table, v1::SourceView view) {
  if (!table.has_key()) {
    const int keys =
        static_cast<int>(table.schema->size()) - table.memo.columns_size();
    view.mutable_fields()->DeleteSubrange(view.fields_size() - keys, keys);
    view.set_whole_key(false);
  }
  return view;
}

// Returns why the table's rows cannot show whether it is right, or "".
std::string WhyNotComparable(const Moment& moment, const Table& table) {
  const std::optional<TargetKind> kind = ParseKind(table.memo.kind());
  if (!table.is_followed()) {
    return "it was dropped or renamed in the source";
  }
  if (kind == TargetKind::kPsa) {
    return "a psa holds records, and not a state";
  }
  if (kind != TargetKind::kDso && kind != TargetKind::kHistory &&
      table.schema->key_figures().empty()) {
    return fmt::format("a {} is compared by its sums, and it has no key figure",
                       table.memo.kind());
  }
  if (moment.behind.contains(table.memo.source())) {
    return "the target takes no changes while it lacks a table";
  }
  return "";
}

class Verifier {
 public:
  Verifier(const Context& context, VerifyOptions options)
      : context_(context), options_(std::move(options)) {}

  absl::StatusOr<std::vector<TableVerdict>> Verify() {
    DQ_TRY(AwaitCopies(context_));
    for (int idle_moments = 0;;) {
      const size_t before = verdicts_.size();
      Moment moment;
      DQ_TRY(FindMoment(moment));
      DQ_ASSIGN(const std::optional<absl::Status> busy, CompareAt(moment));
      if (!busy) {
        break;
      }
      idle_moments = verdicts_.size() == before ? idle_moments + 1 : 0;
      if (idle_moments == kMostIdleMoments) {
        return *busy;
      }
      context_.on_notice(fmt::format(
          "{}; comparing the tables that are left at a later position",
          MessageOf(*busy)));
    }
    std::vector<TableVerdict> verdicts;
    verdicts.reserve(verdicts_.size());
    for (auto& [name, verdict] : verdicts_) {
      verdicts.push_back(std::move(verdict));
    }
    return verdicts;
  }

 private:
  absl::Status FindMoment(Moment& moment) {
    // Such an error is no trouble of the source's, so the turn is released.
    absl::Status conflict;
    DQ_ASSIGN(moment.source,
              WorkInTurn(context_, [&](Source& source, Turn& turn) {
                const absl::Status status = BeginReads(source, turn, moment);
                const bool is_conflict =
                    ReasonOf(status) == Reason::kCheckpointConflict ||
                    ReasonOf(status) == Reason::kCutOff;
                conflict = is_conflict ? status : absl::OkStatus();
                return is_conflict ? absl::OkStatus() : status;
              }));
    return conflict;
  }

  absl::Status RequestRepair(Turn& turn) {
    Progress progress;
    for (auto& [name, table] : turn.tables()) {
      if (options_.repair.contains(name) && table.is_followed()) {
        table.memo.set_copy_reason("it differs in the target");
        table.memo.set_needs_reload(true);
        progress.tables.push_back(&table);
      }
    }
    if (!progress.tables.empty()) {
      DQ_TRY(turn.Save(progress));
    }
    options_.repair.clear();
    return absl::OkStatus();
  }

  absl::Status BeginReads(Source& source, Turn& turn, Moment& moment) {
    DQ_TRY(RequestRepair(turn));
    DQ_ASSIGN(SourceReport report,
              source.Inspect(turn.position(), turn.tables()));
    moment.left_out = std::move(report.left_out);
    DQ_ASSIGN(std::unique_ptr<SourceRead> read, source.CatchUpAndRead(turn));
    moment.tables = turn.tables();
    turn.SetActivity("loading the target");
    const TargetLayout layout = TargetLayout::Of(turn.tables());
    const absl::Status loaded =
        LoadQueued(context_, layout,
                   options_.may_reload ? Mending::kAllowed : Mending::kRefused);
    moment.lost = SourcesToReload(loaded);
    if (moment.lost.empty()) {
      DQ_TRY(loaded);
    }
    DQ_TRY(BeginTargetRead(layout, moment));
    // Whoever took the turn meanwhile may have queued more, which the target
    // may show. This commit fails in that case.
    DQ_TRY(turn.Save({}));
    moment.source_read = std::move(read);
    return absl::OkStatus();
  }

  absl::Status BeginTargetRead(const TargetLayout& layout, Moment& moment) {
    DQ_ASSIGN(const auto described,
              Consumer(context_.client, context_.pipeline.name).Describe());
    moment.target = OpenTarget(context_, layout);
    DQ_ASSIGN(const auto checkpoint,
              moment.target->BeginRead(described.sources()));
    moment.position = Position{checkpoint ? checkpoint->position() : 0};
    moment.views.clear();
    for (const v1::SourceView& view : described.sources()) {
      moment.views[view.source()] = view;
    }
    const auto& changed = described.status().changed_sources();
    moment.behind = {changed.begin(), changed.end()};
    DQ_ASSIGN(const auto sources, FetchSources(context_));
    for (const v1::SourceStatus& status : sources) {
      if (moment.views.contains(status.source().name()) &&
          status.head() > Number(moment.position)) {
        moment.behind.insert(status.source().name());
      }
    }
    if (moment.lost.empty() && !moment.behind.empty()) {
      return Error(Reason::kPointerMoved,
                   fmt::format("{} was changed while the target was loaded",
                               *moment.behind.begin()));
    }
    return absl::OkStatus();
  }

  // Judges the tables that have no verdict yet. If one must wait for a later
  // moment, this returns why.
  absl::StatusOr<std::optional<absl::Status>> CompareAt(Moment& moment) {
    for (const auto& [name, why] : moment.left_out) {
      // The target has rows of it, which no longer follow the source.
      const bool is_stale = moment.tables.contains(name);
      verdicts_.try_emplace(
          name,
          TableVerdict{
              .name = name,
              .outcome = is_stale ? Outcome::kDiffers : Outcome::kNotCompared,
              .reason = "it is left out, because " + why.problem});
    }
    for (const auto& [name, table] : moment.tables) {
      if (verdicts_.contains(name) || !context_.pipeline.Includes(name)) {
        continue;
      }
      absl::StatusOr<TableVerdict> verdict = Judge(moment, table);
      if (sql::IsBusy(verdict.status())) {
        return std::optional(verdict.status());
      }
      DQ_TRY(sql::Explained(verdict.status(),
                            "cannot compare " + name.ToString()));
      verdicts_.emplace(name, *std::move(verdict));
    }
    return std::optional<absl::Status>();
  }

  absl::StatusOr<TableVerdict> Judge(Moment& moment, const Table& table) const {
    TableVerdict verdict{.name = table.name()};
    bool is_lost = table.is_followed() &&
                   std::ranges::count(moment.lost, table.memo.source()) != 0;
    verdict.reason = WhyNotComparable(moment, table);
    if (!is_lost && verdict.reason.empty()) {
      absl::StatusOr<verify::Verdict> rows = CompareRows(moment, table);
      is_lost = !SourcesToReload(rows.status()).empty();
      if (!is_lost) {
        DQ_ASSIGN(verdict.rows, std::move(rows));
        verdict.position = moment.position;
        verdict.outcome = verdict.rows->differing_keys == 0 ? Outcome::kEqual
                                                            : Outcome::kDiffers;
      }
    }
    if (is_lost) {
      verdict.outcome = Outcome::kDiffers;
      verdict.reason = "the target has lost its table";
    }
    return verdict;
  }

  absl::StatusOr<verify::Verdict> CompareRows(Moment& moment,
                                              const Table& table) const {
    const std::string& source = table.memo.source();
    const auto view = moment.views.find(source);
    if (view == moment.views.end() ||
        static_cast<size_t>(view->second.fields_size()) !=
            table.schema->size()) {
      return Error(Reason::kPointerMoved,
                   "the pipeline's subscription was altered by hand");
    }
    DQ_ASSIGN(auto scratch, verify::Scratch::Open());
    DQ_ASSIGN(load::ComparedTable compared,
              moment.target->Compared(view->second));
    DQ_ASSIGN(verify::Comparison comparison,
              verify::Comparison::Make(OwnColumnsOf(table, compared.view()),
                                       compared.kind(), std::move(scratch)));
    const auto add = [&](verify::Side side, const load::CanonicalRow& row) {
      return context_.stop.stop_requested()
                 ? absl::CancelledError("the comparison was stopped")
                 : comparison.Add(side, row);
    };
    DQ_TRY(compared.ScanTarget([&](const load::CanonicalRow& row) {
      return add(verify::kTarget, row);
    }));
    RecordBatch rows(table.schema);
    const auto add_rows = [&] {
      absl::Status added =
          compared.ApplyRules(rows, [&](const load::CanonicalRow& row) {
            return add(verify::kSource, row);
          });
      rows.Clear();
      return added;
    };
    std::vector<Value> row(table.schema->size());
    DQ_TRY(moment.source_read->Read(table, [&](std::span<const Value> values) {
      std::ranges::copy(values.first(table.memo.columns_size()), row.begin());
      rows.Add(RecordMode::kNew, row);
      return rows.bytes() < kComparedBatchBytes ? absl::OkStatus() : add_rows();
    }));
    DQ_TRY(add_rows());
    DQ_ASSIGN(verify::Verdict verdict,
              comparison.Finish(options_.most_differences));
    verdict.set_aside_rows = compared.set_aside();
    return verdict;
  }

  const Context& context_;
  VerifyOptions options_;
  std::map<TableName, TableVerdict> verdicts_;
};

}  // namespace

absl::StatusOr<std::vector<TableVerdict>> VerifyPipeline(
    const Context& context, VerifyOptions options) {
  return Verifier(context, std::move(options)).Verify();
}

}  // namespace deltaq::pipeline
