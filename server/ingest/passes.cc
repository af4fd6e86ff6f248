#include "server/ingest/passes.h"

#include <utility>

#include "fmt/format.h"
#include "model/batch/unchanged.h"
#include "model/wire/wire.h"
#include "server/state/completion.h"
#include "server/state/first_fill.h"
#include "server/state/staged_rows.h"
#include "server/state/step_size.h"

namespace deltaq::server {
namespace {

// Completes the records chunk by chunk, or in smaller steps if they bring up
// too much.
class CompleteChunks final : public Pass {
 public:
  CompleteChunks(System& system, const Source& source, stored::Segment records)
      : store_(system.store()),
        state_(system.rows()),
        queue_(source.queue),
        limits_(system.limits()),
        definition_(source.definition),
        filled_(source.has_state()),
        records_(std::move(records)) {}

  absl::StatusOr<std::optional<Changes>> Next(StagingId staged_rows,
                                              WorkingRows& rows) override {
    if (!chunk_) {
      if (next_chunk_ == records_.chunks()) {
        carried_ = {};
        return std::nullopt;
      }
      DQ_ASSIGN(chunk_,
                ReadStagedChunk(store_, *definition_, records_, next_chunk_++));
      next_record_ = 0;
    }
    const size_t count = step_.RecordsOf(chunk_->size() - next_record_);
    absl::StatusOr<Changes> changes = TakeRecords(count, staged_rows, rows);
    if (storage::IsTooMuchAtOnce(changes.status())) {
      step_.NoteTooMuch(count);
      return Changes{RecordBatch(definition_->schema())};
    }
    step_.NoteSuccess();
    return changes;
  }

 private:
  // If that is too much, this changes nothing.
  absl::StatusOr<Changes> TakeRecords(size_t count, StagingId staged_rows,
                                      WorkingRows& rows) {
    const bool is_whole = count == chunk_->size();
    const bool is_last = next_record_ + count == chunk_->size();
    RecordBatch part(definition_->schema());
    if (!is_whole) {
      part.Append(*chunk_, next_record_, next_record_ + count);
    }
    RecordBatch& records = is_whole ? *chunk_ : part;
    DQ_ASSIGN(const PreparedRecords prepared,
              PrepareRecords(*definition_, records, earlier_records_));
    DQ_TRY(FetchRows(records, prepared.row_keys, staged_rows, rows));

    PushedRecords pushed{std::move(records), prepared, earlier_records_,
                         limits_.max_record_bytes};
    RowEditor editor(definition_, kStagedPosition, rows);
    DQ_ASSIGN(Changes changes,
              filled_ ? Complete(std::move(pushed), std::move(editor), carried_)
                      : Track(std::move(pushed), std::move(editor)));
    if (!filled_ && !is_whole) {
      // They are queued as they came, and no chunk may split a pair.
      changes.images =
          is_last ? *std::move(chunk_) : RecordBatch(definition_->schema());
    }
    earlier_records_ += count;
    next_record_ += count;
    if (is_last) {
      chunk_.reset();
    }
    return changes;
  }

  absl::Status FetchRows(const RecordBatch& records,
                         const std::vector<std::string>& row_keys,
                         StagingId staged_rows, WorkingRows& rows) {
    const size_t max_bytes =
        StepSize::MaxBytes(records.size(), limits_.max_commit_bytes / 4);
    DQ_TRY(state_.Fetch({{{&queue_, row_keys}}}, max_bytes, rows));
    DQ_TRY(FetchStagedRows(store_, staged_rows, row_keys, max_bytes, rows));
    UnchangedBytes unchanged;
    if (!FieldsWithUnchangedValues(records).empty()) {
      unchanged.Count(records, row_keys, rows, carried_);
    }
    return unchanged.total() > max_bytes ? storage::TooMuchAtOnce()
                                         : absl::OkStatus();
  }

  storage::ClaimedStore& store_;
  RowStore& state_;
  stored::Queue queue_;
  const Limits& limits_;
  DefinitionPtr definition_;
  bool filled_;
  stored::Segment records_;
  uint32_t next_chunk_ = 0;
  // Is present while some of its records are left.
  std::optional<RecordBatch> chunk_;
  size_t next_record_ = 0;
  StepSize step_;
  uint64_t earlier_records_ = 0;
  CarriedOver carried_;
};

// Content that is staged in order first tries to fill the state. If the state
// is no longer blank, or a key repeats, it is staged by key and merged like any
// other.
class MergeContent final : public Pass {
 public:
  MergeContent(System& system, Source source, const UploadedContent& content,
               MergeRules rules, std::vector<Range> selections)
      : system_(system),
        source_(std::move(source)),
        content_(content),
        rules_(std::move(rules)),
        selections_(std::move(selections)) {}

  absl::StatusOr<std::optional<Changes>> Next(StagingId /*staged_rows*/,
                                              WorkingRows& rows) override {
    if (!std::exchange(begun_, true)) {
      DQ_TRY(Begin());
    }
    if (next_chunk_ < chunks()) {
      return TakeChunk();
    }
    if (wrote_to_state_) {
      fill_.reset();
      return std::nullopt;
    }
    if (!merge_) {
      merge_.emplace(system_.store(), source_.definition, source_.queue,
                     earlier_, content_.by_key, rules_,
                     system_.limits().step_bytes);
    }
    DQ_ASSIGN(std::optional<Changes> changes, merge_->Next(rows));
    if (!changes) {
      merge_.reset();
    }
    return changes;
  }

  void ReadAsOf(RunningCopy copy) override { rules_.copy = copy; }

  void Abandon(storage::WriteBatch& out) override {
    if (wrote_to_state_) {
      DropFirstFill(source_.definition->id, out);
    }
  }

  // REQUIRES: Next has been called.
  const PartialSnapshots& earlier() const { return earlier_; }

  void Publish(Position /*position*/, stored::Queue& queue,
               storage::WriteBatch& out) override {
    earlier_.Record(selections_, rules_.base, queue, out);
    queue.set_unfilled(false);
    queue.set_refilling(false);
    if (queue.rereading() && selections_.empty()) {
      queue.set_rereading(false);
      queue.set_reread_through(queue.head());
    }
  }

 private:
  uint32_t chunks() const {
    return content_.in_order ? content_.in_order->segment().chunks() : 0;
  }

  absl::Status Begin() {
    DQ_ASSIGN(earlier_,
              PartialSnapshots::Read(system_.store(), *source_.definition));
    if (chunks() != 0 && IsBlank(source_.queue) && earlier_.empty()) {
      fill_.emplace(system_.store(), source_.definition, rules_.base,
                    content_.in_order->records());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Changes>> TakeChunk() {
    const Definition& definition = *source_.definition;
    DQ_ASSIGN(const RecordBatch records,
              ReadStagedChunk(system_.store(), definition,
                              content_.in_order->segment(), next_chunk_++));
    Changes changes{RecordBatch(definition.schema())};
    storage::WriteBatch batch;
    if (!fill_) {
      DQ_TRY(content_.by_key.Add(definition, records,
                                 system_.limits().step_bytes, batch));
      DQ_TRY(WriteAside(system_, batch));
      return changes;
    }
    DQ_ASSIGN(const bool keys_are_new, fill_->Add(records, batch));
    if (!keys_are_new) {
      DQ_TRY(GiveUpFill());
      return changes;
    }
    wrote_to_state_ = true;
    DQ_TRY(WriteAside(system_, batch));
    if (next_chunk_ == chunks()) {
      changes.figures = fill_->figures();
    }
    return changes;
  }

  absl::Status GiveUpFill() {
    storage::WriteBatch batch;
    Abandon(batch);
    DQ_TRY(WriteAside(system_, batch));
    wrote_to_state_ = false;
    fill_.reset();
    next_chunk_ = 0;
    return absl::OkStatus();
  }

  System& system_;
  Source source_;
  UploadedContent content_;
  MergeRules rules_;
  std::vector<Range> selections_;
  PartialSnapshots earlier_;
  bool begun_ = false;
  uint32_t next_chunk_ = 0;
  std::optional<FirstFill> fill_;
  bool wrote_to_state_ = false;
  std::optional<ContentMerge> merge_;
};

// The deletions are those of an empty snapshot that is as new as the LUW.
class TruncateAndComplete final : public Pass {
 public:
  TruncateAndComplete(System& system, const Source& source, StagingId nothing,
                      stored::Segment records)
      : deletions_(system, source, {.by_key = {nothing}},
                   {.base = kStagedPosition, .allow_mass_delete = true}, {}),
        changes_(system, source, std::move(records)) {}

  absl::StatusOr<std::optional<Changes>> Next(StagingId staged_rows,
                                              WorkingRows& rows) override {
    if (!emptied_) {
      DQ_ASSIGN(std::optional<Changes> deleted,
                deletions_.Next(staged_rows, rows));
      if (deleted) {
        return deleted;
      }
      emptied_ = true;
    }
    return changes_.Next(staged_rows, rows);
  }

  void Publish(Position position, stored::Queue& queue,
               storage::WriteBatch& out) override {
    deletions_.earlier().RecordTruncation(position, queue, out);
  }

 private:
  MergeContent deletions_;
  CompleteChunks changes_;
  bool emptied_ = false;
};

absl::Status CheckKeepsState(const Source& source, std::string_view push) {
  if (source.definition->source.keep_state) {
    return absl::OkStatus();
  }
  return Error(Reason::kNeedsState,
               fmt::format("a {} needs state, and {} keeps none; give it "
                           "keep_state = true",
                           push, source.definition->name()));
}

}  // namespace

PlannedPass CompletionPass(System& system, const Source& source,
                           stored::Segment records) {
  if (!source.definition->source.keep_state) {
    return std::unique_ptr<Pass>();
  }
  return std::make_unique<CompleteChunks>(system, source, std::move(records));
}

PlannedPass TruncationPass(System& system, const Source& source,
                           StagingId nothing, stored::Segment records) {
  DQ_TRY(CheckKeepsState(source, "truncation"));
  if (source.queue.unfilled()) {
    return Error(
        Reason::kAwaitsSetup,
        fmt::format("the state of {} is not filled yet, so a truncation cannot "
                    "tell which rows it deletes; push its content first",
                    source.definition->name()));
  }
  return std::make_unique<TruncateAndComplete>(system, source, nothing,
                                               std::move(records));
}

PlannedPass SnapshotPass(System& system, const Source& source,
                         const UploadedContent& content, Position base,
                         const v1::Snapshot& snapshot) {
  const Definition& definition = *source.definition;
  DQ_TRY(CheckKeepsState(source, "snapshot"));
  const bool refills =
      source.queue.refilling() && snapshot.selections().empty();
  if (source.queue.unfilled() && !refills) {
    return Error(
        Reason::kAwaitsSetup,
        fmt::format("{} awaits its setup, so a snapshot has nothing to be "
                    "compared with; push its content as a setup first",
                    definition.name()));
  }
  // After a refill, targets would lose the kept rows. After a change of the
  // fields, they would take the old values of those rows for the present ones.
  if (content.kept && (refills || source.queue.rereading())) {
    return Error(Reason::kUnsupported,
                 fmt::format("{} awaits a snapshot of all its rows, so none "
                             "can be left out; mend the rows that are bad",
                             definition.name()));
  }
  if (Number(base) < source.queue.oldest_base()) {
    return Error(
        Reason::kStaleSnapshot,
        fmt::format("the snapshot of {} is based on position {}, but a "
                    "later snapshot or clean-up has passed that; take a "
                    "new one, based on position {} or later",
                    definition.name(), Number(base),
                    source.queue.oldest_base()));
  }
  DQ_ASSIGN(std::vector<Range> ranges, FromWire(snapshot.selections()));
  MergeRules rules{.fills_state = refills,
                   .base = base,
                   .allow_mass_delete = snapshot.allow_mass_delete(),
                   .kept = content.kept};
  DQ_ASSIGN(rules.selection, Selection::Compile(*definition.schema(), ranges));
  return std::make_unique<MergeContent>(system, source, content,
                                        std::move(rules), std::move(ranges));
}

PlannedPass SetupPass(System& system, const Source& source,
                      const UploadedContent& content, Position base) {
  DQ_TRY(CheckKeepsState(source, "setup"));
  if (!source.queue.unfilled()) {
    return Error(
        Reason::kUnsupported,
        fmt::format("the state of {} is filled, and awaits no setup; push "
                    "a snapshot to correct it",
                    source.definition->name()));
  }
  return std::make_unique<MergeContent>(
      system, source, content,
      MergeRules{.is_setup = true, .fills_state = true, .base = base},
      std::vector<Range>());
}

}  // namespace deltaq::server
