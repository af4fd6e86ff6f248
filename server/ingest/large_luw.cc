#include "server/ingest/large_luw.h"

#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

// Each method runs on the writer or as a task, and arranges for the next.
class LargeLuwJob : public std::enable_shared_from_this<LargeLuwJob> {
 public:
  LargeLuwJob(std::shared_ptr<System> system, LargeLuw luw,
              Reply<v1::PushResponse> reply)
      : system_(std::move(system)),
        luw_(std::move(luw)),
        reply_(std::move(reply)),
        rows_(luw_.staging.NewId()),
        work_(luw_.parts.size()) {
    for (const LargePart& part : luw_.parts) {
      sources_.push_back(part.definition->name());
    }
  }

  void Start() {
    Operation operation = OnWriter(&LargeLuwJob::Plan, &LargeLuwJob::Step);
    operation.sources = sources_;
    operation.locks = true;
    system_->writer().Submit(std::move(operation));
  }

 private:
  struct Work {
    Pass pass;
    RowCounts counts;
  };

  // Before `apply`, a receipt gets its chance to answer the LUW.
  Operation OnWriter(absl::Status (LargeLuwJob::*apply)(Transaction&),
                     void (LargeLuwJob::*next)()) {
    const auto self = shared_from_this();
    return {.want =
                [self](Transaction& transaction) {
                  NumberedReceipts::Want(self->luw_.sequence, transaction);
                  self->luw_.header.Want(transaction);
                },
            .apply = [self, apply](Transaction& transaction) -> absl::Status {
              DQ_ASSIGN(self->receipts_, NumberedReceipts::Read(
                                             self->luw_.sequence, transaction));
              self->preempted_ = self->receipts_.Find(0);
              if (!self->preempted_) {
                self->preempted_ = self->luw_.header.Preempt(transaction);
              }
              return self->preempted_ ? absl::OkStatus()
                                      : std::invoke(apply, *self, transaction);
            },
            .done =
                [self, next](absl::Status status) {
                  if (!status.ok()) {
                    self->Finish(std::move(status));
                  } else if (self->preempted_) {
                    self->Finish(*self->preempted_);
                  } else {
                    self->Post(next);
                  }
                }};
  }

  void Post(void (LargeLuwJob::*next)()) {
    system_->environment().post(
        [self = shared_from_this(), next] { std::invoke(next, *self); });
  }

  absl::Status Plan(Transaction& transaction) {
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

  void Step() {
    while (current_ < work_.size() && !work_[current_].pass) {
      ++current_;
    }
    if (current_ == work_.size()) {
      system_->writer().Submit(
          OnWriter(&LargeLuwJob::Publish, &LargeLuwJob::ApplyRows));
    } else if (absl::Status status = Stage(); !status.ok()) {
      Finish(std::move(status));
    } else {
      Post(&LargeLuwJob::Step);
    }
  }

  absl::Status Stage() {
    Work& work = work_[current_];
    LargePart& part = luw_.parts[current_];
    DQ_ASSIGN(std::optional<Changes> changes, work.pass(rows_));
    if (!changes) {
      work.pass = nullptr;
      return absl::OkStatus();
    }
    work.counts += changes->counts;
    has_rows_ = has_rows_ || !changes->rows.empty();
    storage::WriteBatch batch;
    part.records->Add(changes->images, part.definition->version(), batch);
    StageRows(rows_, *changes, batch);
    return luw_.staging.Write(batch);
  }

  absl::Status Publish(Transaction& transaction) {
    const Position position = transaction.NextPosition();
    std::vector<std::string> queued_sources;
    for (const LargePart& part : luw_.parts) {
      if (part.records->records() != 0) {
        queued_sources.push_back(part.definition->name());
      }
    }
    std::map<std::string, std::vector<RunningCopy>> copies;
    for (size_t i = 0; i < work_.size(); ++i) {
      const LargePart& part = luw_.parts[i];
      Source& source = transaction.sources.Edit(sources_[i]);
      if (part.records->records() != 0) {
        stored::Luw luw =
            luw_.header.Describe(position, sources_[i], queued_sources);
        luw.set_records(part.records->records());
        luw.set_bytes(part.records->bytes());
        transaction.AppenderOf(sources_[i])
            .Append(std::move(luw), part.records->segment(), source.queue,
                    transaction.batch);
      }
      work_[i].counts.AddTo(source.queue);
      if (part.publish) {
        part.publish(source.queue, transaction.batch);
      }
      if (!source.copies.empty()) {
        copies[keys::RowPrefix(part.definition->id)] = source.copies;
      }
      response_.set_queued_records(response_.queued_records() +
                                   part.records->records());
      response_.set_corrected_mismatches(response_.corrected_mismatches() +
                                         work_[i].counts.corrected);
    }
    if (has_rows_) {
      stored::Unapplied unapplied;
      unapplied.set_staging(Number(rows_));
      unapplied.set_position(Number(position));
      transaction.batch.Put(keys::Staged(keys::kUnapplied, rows_),
                            unapplied.SerializeAsString());
      applier_.emplace(system_->store(), std::move(unapplied),
                       std::move(copies), system_->limits().step_bytes);
    }
    response_ = luw_.header.Conclude(response_, transaction);
    receipts_.Note(0, response_);
    receipts_.Save(transaction);
    return absl::OkStatus();
  }

  void ApplyRows() {
    const absl::StatusOr<bool> more = applier_ ? applier_->Step() : false;
    if (more.value_or(false)) {
      Post(&LargeLuwJob::ApplyRows);
      return;
    }
    if (!more.ok()) {
      // The LUW is committed, and nobody may see a state that lacks part of it.
      system_->Close();
    }
    Finish(response_);
  }

  void Finish(PushOutcome outcome) {
    system_->writer().Unlock(sources_);
    reply_(std::move(outcome));
  }

  const std::shared_ptr<System> system_;
  LargeLuw luw_;
  const Reply<v1::PushResponse> reply_;
  const StagingId rows_;
  std::vector<std::string> sources_;

  NumberedReceipts receipts_;
  std::optional<PushOutcome> preempted_;
  std::vector<Work> work_;
  size_t current_ = 0;
  bool has_rows_ = false;
  std::optional<RowApplier> applier_;
  v1::PushResponse response_;
};

}  // namespace

void StoreLargeLuw(std::shared_ptr<System> system, LargeLuw luw,
                   Reply<v1::PushResponse> reply) {
  std::make_shared<LargeLuwJob>(std::move(system), std::move(luw),
                                std::move(reply))
      ->Start();
}

}  // namespace deltaq::server
