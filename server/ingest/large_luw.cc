#include "server/ingest/large_luw.h"

#include <algorithm>

#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

// The methods stand in the order in which they run. Each runs within a commit
// or as a task, and arranges for the next.
class LargeLuwJob : public std::enable_shared_from_this<LargeLuwJob> {
 public:
  LargeLuwJob(System& system, LargeLuw luw, Reply<v1::PushResponse> reply)
      : system_(system.shared_from_this()),
        luw_(std::move(luw)),
        reply_(std::move(reply)),
        staged_rows_(luw_.staging.NewId()),
        work_(luw_.parts.size()) {
    for (const LargePart& part : luw_.parts) {
      sources_.push_back(part.definition->name());
    }
  }

  void Start() {
    Operation operation = AsOperation(&LargeLuwJob::PlanOrAnswer);
    operation.sources = sources_;
    operation.locks = true;
    system_->group_commit().Submit(std::move(operation));
  }

 private:
  // What has been done for one part.
  struct Work {
    std::unique_ptr<Pass> pass;
    StateFigures figures;
    uint64_t corrected = 0;
    uint64_t overridden_rows = 0;
  };

  absl::Status PlanOrAnswer(Transaction& transaction) {
    if (NeedsStoring(luw_.sequence, luw_.header, transaction)) {
      luw_.header.refusal = Plan(transaction);
      if (luw_.header.refusal.ok()) {
        return absl::OkStatus();
      }
    }
    return Answer(transaction);
  }

  absl::Status Plan(const Transaction& transaction) {
    for (size_t i = 0; i < work_.size(); ++i) {
      LargePart& part = luw_.parts[i];
      DQ_ASSIGN(const Source* source, transaction.FindSource(*part.definition));
      DQ_ASSIGN(work_[i].pass, part.plan(*source));
      part.definition = source->definition;
      if (work_[i].pass) {
        part.records.emplace(luw_.staging.NewId());
      }
    }
    return absl::OkStatus();
  }

  // From here on, the job finds the DataSources' rows in the store, and no
  // entry of the journal can overwrite those that it applies.
  void AwaitWriteBack() {
    std::vector<SourceId> ids;
    for (const LargePart& part : luw_.parts) {
      ids.push_back(part.definition->id);
    }
    system_->rows().AfterWriteBack(
        ids, [self = shared_from_this()](absl::Status status) {
          self->luw_.header.refusal = std::move(status);
          self->Post(&LargeLuwJob::Step);
        });
  }

  void Step() {
    while (current_ < work_.size() && !work_[current_].pass) {
      ++current_;
    }
    if (current_ == work_.size() || !luw_.header.refusal.ok()) {
      system_->group_commit().Submit(AsOperation(&LargeLuwJob::Answer));
      return;
    }
    luw_.header.refusal = StageNextChanges();
    Post(&LargeLuwJob::Step);
  }

  absl::Status StageNextChanges() {
    Work& work = work_[current_];
    LargePart& part = luw_.parts[current_];
    const auto turn = AwaitTurn();
    WorkingRows rows;
    DQ_ASSIGN(std::optional<Changes> changes,
              work.pass->Next(staged_rows_, rows));
    if (!changes) {
      ++current_;
      return absl::OkStatus();
    }
    // A snapshot or a reversal can meet large rows that it did not bring.
    luw_.largest_package_bytes =
        std::max(luw_.largest_package_bytes, changes->images.bytes());
    work.figures += changes->figures;
    work.corrected += changes->corrected;
    work.overridden_rows += changes->overridden_rows;
    has_rows_ = has_rows_ || rows.changes() != 0;
    storage::WriteBatch batch;
    part.records->Add(changes->images, part.definition->version(), batch);
    StageRows(staged_rows_, rows, batch);
    return luw_.staging.Write(batch);
  }

  absl::Status Answer(Transaction& transaction) {
    DQ_ASSIGN(auto answers,
              AnswerLuws(luw_.sequence, {&luw_.header, 1}, transaction,
                         [&](size_t) { return Publish(transaction); }));
    answer_ = std::move(answers.front());
    return absl::OkStatus();
  }

  v1::PushResponse Publish(Transaction& transaction) {
    const Position position = transaction.NextPosition();
    std::vector<std::string> queued_sources;
    for (const LargePart& part : luw_.parts) {
      if (part.records->records() != 0) {
        queued_sources.push_back(part.definition->name());
      }
    }
    std::ranges::sort(queued_sources);
    v1::PushResponse counts;
    storage::WriteBatch writes;
    std::map<SourceId, std::vector<RunningCopy>> copies;
    for (size_t i = 0; i < work_.size(); ++i) {
      const Work& work = work_[i];
      const SegmentWriter& records = *luw_.parts[i].records;
      if (records.records() != 0) {
        QueuedLuw queued{
            .luw = luw_.header.Describe(position, sources_[i], queued_sources),
            .segment = records.segment()};
        queued.luw.set_snapshot(luw_.parts[i].snapshot);
        queued.luw.set_records(records.records());
        queued.luw.set_bytes(records.bytes());
        transaction.Enqueue(sources_[i], std::move(queued));
      }
      Source& source = transaction.sources.Edit(sources_[i]);
      work.figures.AddTo(source.queue);
      source.queue.set_corrected(source.queue.corrected() + work.corrected);
      if (work.pass) {
        work.pass->Publish(position, source.queue, writes);
      }
      if (!source.copies.empty()) {
        copies[source.definition->id] = source.copies;
      }
      counts.set_queued_records(counts.queued_records() + records.records());
      counts.set_corrected_mismatches(counts.corrected_mismatches() +
                                      work.corrected);
      counts.set_overridden_rows(counts.overridden_rows() +
                                 work.overridden_rows);
    }
    if (has_rows_) {
      stored::Unapplied unapplied;
      unapplied.set_staging(Number(staged_rows_));
      unapplied.set_position(Number(position));
      writes.Put(keys::Staged(keys::kUnapplied, staged_rows_),
                 unapplied.SerializeAsString());
      applier_.emplace(system_->store(), std::move(unapplied),
                       std::move(copies), system_->limits().step_bytes);
    }
    transaction.Write(std::move(writes));
    published_ = true;
    return counts;
  }

  void ApplyRows() {
    const absl::StatusOr<bool> more = [this] {
      const auto turn = AwaitTurn();
      WorkingRows applied;
      absl::StatusOr<bool> stepped = applier_->Step(applied);
      system_->rows().Refresh(applied.Changed());
      return stepped;
    }();
    if (more.value_or(false)) {
      Post(&LargeLuwJob::ApplyRows);
      return;
    }
    if (!more.ok()) {
      // The LUW is committed, and nobody may see a state that lacks part of it.
      system_->Close();
    }
    Finish();
  }

  void Abandon() {
    storage::WriteBatch writes;
    for (const Work& work : work_) {
      if (work.pass) {
        work.pass->Abandon(writes);
      }
    }
    if (!writes.changes.empty() &&
        !system_->store().Commit(writes, storage::Durability::kDeferred).ok()) {
      // Nobody may see those writes, and the next start takes them back.
      system_->Close();
    }
    Finish();
  }

  void Finish() {
    system_->group_commit().Unlock(sources_);
    reply_(*std::move(answer_));
  }

  Operation AsOperation(absl::Status (LargeLuwJob::*apply)(Transaction&)) {
    const auto self = shared_from_this();
    return {.prefetch =
                [self](Prefetch& prefetch) {
                  PrefetchReceipts(self->luw_.sequence, {&self->luw_.header, 1},
                                   prefetch);
                },
            .apply =
                [self, apply](Transaction& transaction) {
                  return std::invoke(apply, *self, transaction);
                },
            .done =
                [self](absl::Status status) {
                  self->AfterCommit(std::move(status));
                }};
  }

  void AfterCommit(absl::Status status) {
    if (!status.ok()) {
      answer_ = std::move(status);
      published_ = false;
    }
    if (!answer_) {
      AwaitWriteBack();
    } else if (!published_) {
      Post(&LargeLuwJob::Abandon);
    } else if (applier_) {
      Post(&LargeLuwJob::ApplyRows);
    } else {
      Finish();
    }
  }

  std::unique_lock<std::mutex> AwaitTurn() const {
    return system_->environment().AwaitTurn(luw_.largest_package_bytes);
  }

  void Post(void (LargeLuwJob::*next)()) {
    system_->environment().post(
        [self = shared_from_this(), next] { std::invoke(next, *self); });
  }

  const std::shared_ptr<System> system_;
  LargeLuw luw_;
  const Reply<v1::PushResponse> reply_;
  const StagingId staged_rows_;
  std::vector<std::string> sources_;

  std::vector<Work> work_;
  size_t current_ = 0;
  bool has_rows_ = false;
  bool published_ = false;
  std::optional<RowApplier> applier_;
  std::optional<PushOutcome> answer_;
};

}  // namespace

void StoreLargeLuw(System& system, LargeLuw luw,
                   Reply<v1::PushResponse> reply) {
  std::make_shared<LargeLuwJob>(system, std::move(luw), std::move(reply))
      ->Start();
}

}  // namespace deltaq::server
