#include "server/ingest/passes.h"

#include <algorithm>
#include <utility>

#include "fmt/format.h"
#include "model/rules/images.h"
#include "model/wire/wire.h"
#include "server/format/parse.h"
#include "server/log/chunk.h"
#include "server/state/completion.h"
#include "server/state/first_fill.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

absl::StatusOr<RecordBatch> ReadUploadedChunk(storage::ClaimedStore& store,
                                              const Definition& definition,
                                              const stored::Segment& segment,
                                              uint32_t index) {
  DQ_ASSIGN(const auto chunk, ReadChunk(store, segment, index));
  if (!chunk) {
    return Damaged("an uploaded package is missing");
  }
  return DecodeChunk(*chunk, definition, definition.version());
}

// A short record can bring up a large row: a deletion does, and so does an
// unchanged value. So each step takes only as many of a chunk's records as the
// size of the latest rows suggests.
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
        deleted_row_.reset();
        return std::nullopt;
      }
      DQ_ASSIGN(chunk_, ReadUploadedChunk(store_, *definition_, records_,
                                          next_chunk_++));
      next_record_ = 0;
    }
    RecordBatch batch = TakeRecords();
    DQ_ASSIGN(const PreparedRecords prepared,
              PrepareRecords(*definition_, batch, earlier_records_));
    const std::vector<std::string>& row_keys = prepared.row_keys;
    DQ_TRY(state_.Fetch({{{&queue_, row_keys}}}, rows));
    DQ_TRY(FetchStagedRows(store_, staged_rows, row_keys, rows));
    PushedRecords pushed{std::move(batch), prepared, earlier_records_,
                         limits_.max_record_bytes};
    RowEditor editor(definition_, kStagedPosition, rows);
    DQ_ASSIGN(Changes changes,
              filled_
                  ? Complete(std::move(pushed), std::move(editor), deleted_row_)
                  : Track(std::move(pushed), std::move(editor)));
    earlier_records_ += row_keys.size();
    SizeNextStep(row_keys.size(), changes, rows);
    return changes;
  }

 private:
  static constexpr size_t kFirstStepRecords = 32;
  static constexpr size_t kGrowthOfSteps = 8;

  // No step may split a pair of images. Before images are as large as their
  // rows anyway.
  bool MustStayWhole(const RecordBatch& chunk) const {
    for (size_t record = 0; record < chunk.size(); ++record) {
      if (IsBeforeImage(chunk.mode(record))) {
        return true;
      }
    }
    return chunk.size() <= step_records_;
  }

  RecordBatch TakeRecords() {
    if (next_record_ == 0 && MustStayWhole(*chunk_)) {
      return *std::exchange(chunk_, std::nullopt);
    }
    const size_t end = std::min(chunk_->size(), next_record_ + step_records_);
    RecordBatch records(definition_->schema());
    records.Append(*chunk_, std::exchange(next_record_, end), end);
    if (end == chunk_->size()) {
      chunk_.reset();
    }
    return records;
  }

  void SizeNextStep(size_t records, const Changes& changes,
                    const WorkingRows& rows) {
    // An ordinary chunk stays below this with its images and its rows.
    const size_t wanted_bytes = 8 * limits_.step_bytes;
    size_t bytes = 1 + changes.images.bytes();
    for (const KeyedRow& changed : rows.Changed()) {
      bytes += changed.row.size();
    }
    step_records_ =
        std::clamp<size_t>(records * wanted_bytes / bytes, 1,
                           std::max(step_records_, kGrowthOfSteps * records));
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
  size_t step_records_ = kFirstStepRecords;
  uint64_t earlier_records_ = 0;
  DeletedRow deleted_row_;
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
              ReadUploadedChunk(system_.store(), definition,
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
                   .allow_mass_delete = snapshot.allow_mass_delete()};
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
