#include "server/ingest/passes.h"

#include "fmt/format.h"
#include "model/wire/wire.h"
#include "server/format/parse.h"
#include "server/log/chunk.h"
#include "server/state/completion.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

class CompleteChunks final : public Pass {
 public:
  CompleteChunks(System& system, const Source& source, stored::Segment records)
      : store_(system.store()),
        definition_(source.definition),
        filled_(source.has_state()),
        records_(std::move(records)) {}

  absl::StatusOr<std::optional<Changes>> Next(StagingId staged_rows) override {
    if (next_chunk_ == records_.chunks()) {
      return std::nullopt;
    }
    DQ_ASSIGN(const auto chunk, ReadChunk(store_, records_, next_chunk_++));
    if (!chunk) {
      return Damaged("an uploaded package is missing");
    }
    DQ_ASSIGN(RecordBatch batch,
              DecodeChunk(*chunk, *definition_, definition_->version()));
    DQ_ASSIGN(const auto row_keys,
              RowKeys(*definition_, batch, earlier_records_));
    DQ_ASSIGN(const auto fetched,
              FetchedRows::Read(store_, staged_rows, row_keys));
    DQ_ASSIGN(Changes changes,
              (filled_ ? Complete : Track)(
                  {std::move(batch), row_keys, earlier_records_},
                  RowEditor(definition_, kStagedPosition, fetched.staged())));
    earlier_records_ += row_keys.size();
    return changes;
  }

 private:
  storage::ClaimedStore& store_;
  DefinitionPtr definition_;
  bool filled_;
  stored::Segment records_;
  uint32_t next_chunk_ = 0;
  uint64_t earlier_records_ = 0;
};

class MergeContent final : public Pass {
 public:
  MergeContent(System& system, Source source, StagedContent content,
               MergeRules rules, std::vector<Range> selections)
      : system_(system),
        source_(std::move(source)),
        content_(content),
        rules_(std::move(rules)),
        selections_(std::move(selections)) {}

  absl::StatusOr<std::optional<Changes>> Next(
      StagingId /*staged_rows*/) override {
    if (!merge_) {
      DQ_ASSIGN(earlier_,
                PartialSnapshots::Read(system_.store(), *source_.definition));
      merge_.emplace(system_.store(), source_.definition, source_.queue,
                     earlier_, content_, rules_, system_.limits().step_bytes);
    }
    DQ_ASSIGN(std::optional<Changes> changes, merge_->Next());
    if (!changes) {
      merge_.reset();
    }
    return changes;
  }

  void Publish(stored::Queue& queue, storage::WriteBatch& out) override {
    earlier_.Record(selections_, rules_.base, queue, out);
    queue.set_unfilled(false);
    queue.set_refilling(false);
  }

 private:
  System& system_;
  Source source_;
  StagedContent content_;
  MergeRules rules_;
  std::vector<Range> selections_;
  PartialSnapshots earlier_;
  std::optional<ContentMerge> merge_;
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

PlannedPass SnapshotPass(System& system, const Source& source,
                         StagedContent content, Position base,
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
                      StagedContent content, Position base) {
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
