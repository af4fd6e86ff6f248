#include "server/delivery/state_copy.h"

#include "server/delivery/adjustment.h"
#include "server/delivery/net_copy.h"
#include "server/delivery/reports.h"
#include "server/delivery/transitions.h"
#include "server/log/segment.h"

namespace deltaq::server {
namespace {

class StateCopyJob : public std::enable_shared_from_this<StateCopyJob> {
 public:
  StateCopyJob(std::shared_ptr<System> system, SubscriberWithSources subscriber,
               stored::Request request, v1::Netting netting, Staging staging,
               Reply<v1::OpenResponse> reply)
      : system_(std::move(system)),
        subscriber_(std::move(subscriber)),
        request_(std::move(request)),
        netting_(netting),
        staging_(std::move(staging)),
        reply_(std::move(reply)) {}

  // The copy reads the store, which must first catch up with its position.
  void Start() {
    if (request_.net()) {
      Post();
      return;
    }
    std::vector<SourceId> copied;
    for (const stored::Request::Part& part : request_.parts()) {
      if (part.has_copy()) {
        copied.push_back(SourceId{part.source_id()});
      }
    }
    system_->rows().AfterWriteBack(
        copied, [self = shared_from_this()](absl::Status status) {
          self->failure_ = std::move(status);
          self->Post();
        });
  }

 private:
  void Post() {
    system_->environment().post([self = shared_from_this()] {
      if (self->failure_.ok()) {
        self->failure_ = self->Step();
      }
      if (self->failure_.ok() && self->current_ < self->request_.parts_size()) {
        self->Post();
      } else {
        self->Conclude();
      }
    });
  }

  const std::string& name() const { return subscriber_.name(); }

  absl::Status Step() {
    stored::Request::Part& part = *request_.mutable_parts(current_);
    if (!part.has_copy()) {
      ++current_;
      return absl::OkStatus();
    }
    const Source& source = subscriber_.SourceOf(part);
    if (request_.net()) {
      return StepOfNetting(part, source);
    }
    if (!reader_) {
      DQ_TRY(BeginPart(part, source));
    }
    if (!rows_.is_end) {
      return CopyRows(*source.definition);
    }
    DQ_TRY(reader_->CheckAtEnd());
    *part.mutable_copy() = segment_->segment();
    stored::Totals& totals = *request_.mutable_totals();
    totals.set_records(totals.records() + segment_->records());
    totals.set_bytes(totals.bytes() + segment_->bytes());
    reader_.reset();
    ++current_;
    return absl::OkStatus();
  }

  absl::Status StepOfNetting(stored::Request::Part& part,
                             const Source& source) {
    if (!net_copy_) {
      net_copy_.emplace(*system_, staging_, source.definition, request_, part);
    }
    const absl::StatusOr<bool> has_more = net_copy_->Step();
    if (ReasonOf(has_more.status()) == Reason::kDiskFull &&
        netting_ == v1::NETTING_LONG_BACKLOGS) {
      // Reading the queue needs no space, and is what frees some.
      part.clear_copy();
    } else if (!has_more.ok() || *has_more) {
      return has_more.status();
    } else {
      *part.mutable_copy() = net_copy_->segment();
    }
    net_copy_.reset();
    ++current_;
    return absl::OkStatus();
  }

  // Writes the rows that were read last, and meanwhile reads the next ones.
  absl::Status CopyRows(const Definition& definition) {
    absl::StatusOr<StateReader::Rows> next;
    absl::Status written;
    system_->environment().run_both([&] { next = reader_->Read(); },
                                    [&] { written = WriteRows(definition); });
    DQ_TRY(written);
    DQ_ASSIGN(rows_, std::move(next));
    return absl::OkStatus();
  }

  absl::Status WriteRows(const Definition& definition) {
    DQ_ASSIGN(RecordBatch images, reader_->ToImages(rows_));
    const auto turn = system_->environment().AwaitTurn(images.bytes());
    if (adjustment_) {
      images = adjustment_->ImagesFor(images);
    }
    storage::WriteBatch batch;
    segment_->Add(images, definition.version(), batch);
    return batch.changes.empty() ? absl::OkStatus() : staging_.Write(batch);
  }

  absl::Status BeginPart(const stored::Request::Part& part,
                         const Source& source) {
    Selection selection;
    adjustment_.reset();
    if (part.change().has_adjustment()) {
      DQ_ASSIGN(adjustment_,
                Adjustment::Make(part, *source.definition->schema()));
    } else {
      DQ_ASSIGN(const View view, ViewOf(*source.definition, part));
      selection = view.selection();
    }
    const StagingId id{part.copy().id()};
    reader_.emplace(system_->store(), source.definition, source.queue,
                    RunningCopy{id, Position{request_.end()}},
                    std::move(selection), system_->limits().step_bytes);
    rows_ = {};
    segment_.emplace(id);
    return absl::OkStatus();
  }

  // Waits for the DataSources, since a large LUW that applies its rows goes on
  // saving them for the copies that ran when it committed.
  void Conclude() {
    if (!failure_.ok()) {
      // That LUW may be waiting for the very space that this copy has taken.
      staging_.DropUnpublishedSegments().IgnoreError();
    }
    const auto self = shared_from_this();
    system_->group_commit().Submit(
        {.apply =
             [self](Transaction& transaction) {
               self->EndCopies(transaction);
               self->failure_.Update(self->OpenOrCancel(transaction));
               return absl::OkStatus();
             },
         .done = [self](const absl::Status& status) { self->Answer(status); },
         .sources = subscriber_.SourceNames()});
  }

  void EndCopies(Transaction& transaction) const {
    for (const stored::Request::Part& part : request_.parts()) {
      transaction.EndCopy(part.subscribed().source(),
                          StagingId{part.copy().id()});
    }
  }

  absl::Status OpenOrCancel(Transaction& transaction) {
    return ChangePointer(
        transaction, name(), [&](Transitions& transitions) -> absl::Status {
          if (!failure_.ok()) {
            transitions.Cancel(RequestId{request_.id()});
            return absl::OkStatus();
          }
          DQ_ASSIGN(const stored::Request* opened,
                    transitions.Prepared(request_));
          request_ = *opened;
          for (const stored::Request::Part& part : request_.parts()) {
            if (part.has_copy()) {
              PublishSegment(part.copy(), transitions.writes());
            }
          }
          return absl::OkStatus();
        });
  }

  void Answer(const absl::Status& committed) {
    if (!committed.ok()) {
      // The request would be preparing for ever.
      system_->Close();
      reply_(committed);
    } else if (!failure_.ok()) {
      reply_(failure_);
    } else {
      reply_(ReportOpened(*system_, name(), request_));
    }
  }

  const std::shared_ptr<System> system_;
  const SubscriberWithSources subscriber_;
  stored::Request request_;
  const v1::Netting netting_;
  Staging staging_;
  const Reply<v1::OpenResponse> reply_;

  int current_ = 0;
  std::optional<StateReader> reader_;
  StateReader::Rows rows_;
  std::optional<Adjustment> adjustment_;
  std::optional<SegmentWriter> segment_;
  std::optional<NetCopy> net_copy_;
  absl::Status failure_;
};

}  // namespace

void CopyState(std::shared_ptr<System> system, SubscriberWithSources subscriber,
               stored::Request request, v1::Netting netting, Staging staging,
               Reply<v1::OpenResponse> reply) {
  std::make_shared<StateCopyJob>(std::move(system), std::move(subscriber),
                                 std::move(request), netting,
                                 std::move(staging), std::move(reply))
      ->Start();
}

absl::Status CancelPreparingRequests(System& system) {
  return system.ChangeAlone([](Transaction& transaction) -> absl::Status {
    for (const auto& [name, subscriber] : transaction.committed().subscribers) {
      for (const stored::Request* request : LiveRequests(subscriber.pointer)) {
        if (request->state() != stored::Request::PREPARING) {
          continue;
        }
        DQ_TRY(ChangePointer(transaction, name, [&](Transitions& transitions) {
          transitions.Cancel(RequestId{request->id()});
          return absl::OkStatus();
        }));
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace deltaq::server
