#include "server/ingest/large_luw.h"

#include <algorithm>
#include <utility>

#include "server/ingest/draft.h"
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
    Operation operation =
        AsOperation(&LargeLuwJob::BeginDrafts, &LargeLuwJob::AfterDraftsBegan);
    for (const LargePart& part : luw_.parts) {
      if (part.may_be_drafted) {
        operation.sources.push_back(part.definition->name());
      }
    }
    if (operation.sources.empty()) {
      Lock();
    } else {
      system_->group_commit().Submit(std::move(operation));
    }
  }

 private:
  // What has been done for one part.
  struct Work {
    // Null if the part's records are queued as they are.
    std::unique_ptr<Pass> pass;
    // What the pass has given. It is present if there is one.
    std::optional<SegmentWriter> images;
    bool has_steps = false;
    std::optional<Draft> draft;
    StateFigures figures;
    uint64_t corrected = 0;
    uint64_t overridden_rows = 0;
  };

  void BeginPass(std::unique_ptr<Pass> pass, Work& work) {
    work.pass = std::move(pass);
    if (work.pass) {
      work.images.emplace(luw_.staging.NewId());
      work.has_steps = true;
    }
  }

  // Whatever keeps a draft from succeeding is met again under the lock, and
  // only then makes an answer.
  absl::Status BeginDrafts(Transaction& transaction) {
    if (!NeedsStoring(luw_.sequence, luw_.header, transaction)) {
      return absl::OkStatus();
    }
    for (size_t i = 0; i < work_.size(); ++i) {
      const LargePart& part = luw_.parts[i];
      DQ_ASSIGN(const Source* source, transaction.FindSource(*part.definition));
      if (!part.may_be_drafted || !source->has_state()) {
        continue;
      }
      DQ_ASSIGN(std::unique_ptr<Pass> pass, part.plan(*source));
      const RunningCopy copy{luw_.staging.NewId(), transaction.head(),
                             /*saves_every_key=*/true};
      pass->ReadAsOf(copy);
      BeginPass(std::move(pass), work_[i]);
      work_[i].draft = {source->definition, copy};
      transaction.sources.Edit(sources_[i]).copies.push_back(copy);
    }
    return absl::OkStatus();
  }

  void AfterDraftsBegan(const absl::Status& status) {
    if (!status.ok()) {
      work_ = std::vector<Work>(work_.size());
    }
    for (size_t i = 0; i < work_.size(); ++i) {
      if (work_[i].draft) {
        running_copies_.emplace(sources_[i], work_[i].draft->copy.id);
      }
    }
    AwaitWriteBack();
  }

  void Lock() {
    Operation operation =
        AsOperation(&LargeLuwJob::PlanOrAnswer, &LargeLuwJob::AfterLock);
    operation.sources = sources_;
    operation.access = Operation::Access::kLock;
    is_locking_ = true;
    system_->group_commit().Submit(std::move(operation));
  }

  absl::Status PlanOrAnswer(Transaction& transaction) {
    EndCopies(transaction);
    if (NeedsStoring(luw_.sequence, luw_.header, transaction)) {
      luw_.header.refusal = Plan(transaction);
      if (luw_.header.refusal.ok()) {
        return absl::OkStatus();
      }
    }
    return Answer(transaction);
  }

  void EndCopies(Transaction& transaction) const {
    for (const auto& [source, id] : running_copies_) {
      transaction.EndCopy(source, id);
    }
  }

  absl::Status Plan(const Transaction& transaction) {
    DropDraftsUnlessValid(transaction);
    for (size_t i = 0; i < work_.size(); ++i) {
      LargePart& part = luw_.parts[i];
      Work& work = work_[i];
      DQ_ASSIGN(const Source* source, transaction.FindSource(*part.definition));
      DQ_ASSIGN(std::unique_ptr<Pass> pass, part.plan(*source));
      part.definition = source->definition;
      if (!work.draft) {
        BeginPass(std::move(pass), work);
      } else if (work.draft->NeedsRevision(*source)) {
        BeginPass(RevisionPass(*system_, *work.draft, std::move(work.pass),
                               work.images->segment()),
                  work);
      }
    }
    return absl::OkStatus();
  }

  // They go together, because their rows are staged together.
  void DropDraftsUnlessValid(const Transaction& transaction) {
    bool are_valid = std::exchange(failure_, absl::OkStatus()).ok();
    for (size_t i = 0; i < work_.size(); ++i) {
      const Source* source = transaction.sources.Find(sources_[i]);
      const std::optional<Draft>& draft = work_[i].draft;
      are_valid = are_valid &&
                  (!draft || (source != nullptr && draft->IsValidFor(*source)));
    }
    if (!are_valid) {
      work_ = std::vector<Work>(work_.size());
      staged_rows_ = luw_.staging.NewId();
      has_rows_ = false;
    }
  }

  void AfterLock(const absl::Status& status) {
    if (status.ok()) {
      running_copies_.clear();
    }
    if (status.ok() && !answer_) {
      AwaitWriteBack();
    } else {
      AfterAnswer(status);
    }
  }

  // From here on, the passes find their rows in the store, and no entry of the
  // journal can overwrite those that they change. After a draft, the journal
  // has only keys that its revision takes back.
  void AwaitWriteBack() {
    std::vector<SourceId> ids;
    for (size_t i = 0; i < work_.size(); ++i) {
      if (work_[i].has_steps && !(is_locking_ && work_[i].draft)) {
        ids.push_back(luw_.parts[i].definition->id);
      }
    }
    current_ = 0;
    system_->rows().AfterWriteBack(
        ids, [self = shared_from_this()](absl::Status status) {
          self->failure_ = std::move(status);
          self->PostStep();
        });
  }

  void Step() {
    while (current_ < work_.size() && !work_[current_].has_steps) {
      ++current_;
    }
    if (current_ < work_.size() && failure_.ok()) {
      failure_ = StageNextChanges();
      PostStep();
    } else if (!is_locking_) {
      Lock();
    } else {
      luw_.header.refusal = failure_;
      system_->group_commit().Submit(
          AsOperation(&LargeLuwJob::Answer, &LargeLuwJob::AfterAnswer));
    }
  }

  absl::Status StageNextChanges() {
    Work& work = work_[current_];
    const Definition& definition =
        work.draft ? *work.draft->definition : *luw_.parts[current_].definition;
    const auto turn =
        system_->environment().AwaitTurn(luw_.largest_package_bytes);
    WorkingRows rows;
    DQ_ASSIGN(std::optional<Changes> changes,
              work.pass->Next(staged_rows_, rows));
    if (!changes) {
      work.has_steps = false;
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
    work.images->Add(changes->images, definition.version(), batch);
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

  const SegmentWriter& RecordsToQueue(size_t part) const {
    return work_[part].images ? *work_[part].images : *luw_.parts[part].records;
  }

  v1::PushResponse Publish(Transaction& transaction) {
    const Position position = transaction.NextPosition();
    std::vector<std::string> queued_sources;
    for (size_t i = 0; i < work_.size(); ++i) {
      if (RecordsToQueue(i).records() != 0) {
        queued_sources.push_back(sources_[i]);
      }
    }
    std::ranges::sort(queued_sources);
    v1::PushResponse counts;
    storage::WriteBatch writes;
    CopiesBySource copies;
    for (size_t i = 0; i < work_.size(); ++i) {
      const Work& work = work_[i];
      const SegmentWriter& records = RecordsToQueue(i);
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
      source.last_edit = position;
      source.last_merge = luw_.parts[i].merges ? position : source.last_merge;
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
      applier_ = std::make_shared<RowApplier>(
          system_->store(), std::move(unapplied), std::move(copies),
          system_->limits().step_bytes);
    }
    transaction.Write(std::move(writes));
    published_ = true;
    return counts;
  }

  void AfterAnswer(const absl::Status& status) {
    if (!status.ok()) {
      answer_ = status;
    }
    if (!status.ok() || !published_) {
      Abandon();
    } else if (applier_) {
      ApplyRows();
    } else {
      Finish();
    }
  }

  // The job outlives this, or its staged rows would be dropped.
  void ApplyRows() {
    System::Application application{
        .applier = applier_,
        .names = sources_,
        .on_stop = [self = shared_from_this()] { self->ReplyOnce(); }};
    for (const LargePart& part : luw_.parts) {
      application.ids.push_back(part.definition->id);
    }
    system_->ApplyRows(std::move(application));
  }

  void Abandon() {
    const auto self = shared_from_this();
    const auto end = [self](const absl::Status& status) {
      if (!status.ok()) {
        // Nobody may see those writes, and the next start takes them back.
        self->system_->Close();
      }
      self->Finish();
    };
    system_->background().Run(
        {.step = [self] { return self->TakeBackWrites(); },
         .on_pause = [self] { self->ReplyOnce(); },
         .on_end = end});
  }

  absl::StatusOr<bool> TakeBackWrites() {
    if (!running_copies_.empty()) {
      DQ_TRY(system_->Change([this](Transaction& transaction) {
        EndCopies(transaction);
        return absl::OkStatus();
      }));
    }
    storage::WriteBatch writes;
    for (const Work& work : work_) {
      if (work.pass) {
        work.pass->Abandon(writes);
      }
    }
    if (!writes.changes.empty()) {
      DQ_TRY(system_->store().Commit(writes, storage::Durability::kDeferred));
    }
    return false;
  }

  void Finish() {
    system_->group_commit().Unlock(sources_);
    ReplyOnce();
  }

  void ReplyOnce() {
    if (reply_) {
      std::exchange(reply_, nullptr)(*std::move(answer_));
    }
  }

  Operation AsOperation(absl::Status (LargeLuwJob::*apply)(Transaction&),
                        void (LargeLuwJob::*done)(const absl::Status&)) {
    const auto self = shared_from_this();
    return {.prefetch =
                [self](Prefetch& prefetch) {
                  PrefetchReceipts(self->luw_.sequence, {&self->luw_.header, 1},
                                   prefetch);
                },
            .apply = std::bind_front(apply, self),
            .done = std::bind_front(done, self)};
  }

  void PostStep() {
    system_->environment().post([self = shared_from_this()] { self->Step(); });
  }

  const std::shared_ptr<System> system_;
  LargeLuw luw_;
  Reply<v1::PushResponse> reply_;
  StagingId staged_rows_;
  std::vector<std::string> sources_;

  // Those of the drafts, by DataSource.
  ByName<StagingId> running_copies_;
  bool is_locking_ = false;
  std::vector<Work> work_;
  size_t current_ = 0;
  // Of a step.
  absl::Status failure_;
  bool has_rows_ = false;
  bool published_ = false;
  std::shared_ptr<RowApplier> applier_;
  std::optional<PushOutcome> answer_;
};

}  // namespace

void StoreLargeLuw(System& system, LargeLuw luw,
                   Reply<v1::PushResponse> reply) {
  std::make_shared<LargeLuwJob>(system, std::move(luw), std::move(reply))
      ->Start();
}

}  // namespace deltaq::server
