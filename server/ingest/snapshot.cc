#include "server/ingest/snapshot.h"

#include "fmt/format.h"
#include "model/wire/wire.h"
#include "server/format/parse.h"
#include "server/log/chunk.h"
#include "server/state/completion.h"
#include "server/state/snapshot.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

absl::Status CheckKeepsState(const Source& source, std::string_view push) {
  if (source.definition->source.keep_state) {
    return absl::OkStatus();
  }
  return Error(Reason::kNeedsState,
               fmt::format("a {} needs state, and {} keeps none; give it "
                           "keep_state = true",
                           push, source.definition->name()));
}

Pass MergePass(System& system, const Source& source, StagingId content,
               std::optional<SnapshotRules> rules) {
  return [merge = std::make_shared<ContentMerge>(
              system.store(), source.definition, content, std::move(rules),
              system.limits().step_bytes)](StagingId) { return merge->Next(); };
}

}  // namespace

Pass CompletionPass(System& system, const Source& source,
                    stored::Segment records) {
  if (!source.definition->source.keep_state) {
    return nullptr;
  }
  return [&store = system.store(), definition = source.definition,
          filled = source.has_state(), records = std::move(records),
          next_chunk = uint32_t{0}, earlier = uint64_t{0}](
             StagingId rows) mutable -> absl::StatusOr<std::optional<Changes>> {
    if (next_chunk == records.chunks()) {
      return std::nullopt;
    }
    DQ_ASSIGN(const auto chunk, ReadChunk(store, records, next_chunk++));
    if (!chunk) {
      return Damaged("an uploaded package is missing");
    }
    DQ_ASSIGN(RecordBatch batch,
              DecodeChunk(*chunk, *definition, definition->schema()));
    DQ_ASSIGN(const auto row_keys, RowKeys(*definition, batch, earlier));
    DQ_ASSIGN(const auto fetched, FetchedRows::Read(store, rows, row_keys));
    DQ_ASSIGN(Changes changes,
              (filled ? Complete : Track)(
                  {std::move(batch), row_keys, earlier},
                  RowEditor(definition, kStagedPosition, fetched.staged())));
    earlier += row_keys.size();
    return changes;
  };
}

absl::StatusOr<Pass> SnapshotPass(System& system, const Source& source,
                                  StagingId content,
                                  const v1::Snapshot& snapshot) {
  const Definition& definition = *source.definition;
  DQ_TRY(CheckKeepsState(source, "snapshot"));
  if (source.queue.unfilled()) {
    return Error(
        Reason::kAwaitsSetup,
        fmt::format("{} awaits its setup, so a snapshot has nothing to be "
                    "compared with; push the file with --setup first",
                    definition.name()));
  }
  if (snapshot.since() < source.queue.oldest_base()) {
    return Error(
        Reason::kStaleSnapshot,
        fmt::format("the snapshot of {} is based on position {}, but a "
                    "later snapshot or clean-up has passed that; take a "
                    "new one, based on position {} or later",
                    definition.name(), snapshot.since(),
                    source.queue.oldest_base()));
  }
  DQ_ASSIGN(const std::vector<Range> ranges, FromWire(snapshot.selections()));
  DQ_ASSIGN(Selection selection,
            Selection::Compile(*definition.schema(), ranges));
  return MergePass(
      system, source, content,
      SnapshotRules{Position{snapshot.since()}, std::move(selection),
                    snapshot.allow_mass_delete()});
}

absl::StatusOr<Pass> SetupPass(System& system, const Source& source,
                               StagingId content) {
  DQ_TRY(CheckKeepsState(source, "setup"));
  if (!source.queue.unfilled()) {
    return Error(
        Reason::kUnsupported,
        fmt::format("the state of {} is filled, and awaits no setup; push "
                    "a snapshot to correct it",
                    source.definition->name()));
  }
  return MergePass(system, source, content, std::nullopt);
}

}  // namespace deltaq::server
