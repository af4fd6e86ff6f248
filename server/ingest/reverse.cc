// Takes back a LUW by queueing its opposite.

#include "fmt/format.h"
#include "model/rules/images.h"
#include "server/ingest/calls.h"
#include "server/ingest/large_luw.h"
#include "server/log/pieces.h"
#include "server/state/reversal.h"
#include "server/state/staged_rows.h"
#include "server/state/step_size.h"

namespace deltaq::server {
namespace {

// A retained LUW's part in one DataSource.
struct Reversible {
  static absl::StatusOr<Reversible> Find(System& system,
                                         const std::string& name,
                                         Position position);

  uint32_t chunks() const { return std::max(entry.segment().chunks(), 1U); }

  DefinitionPtr definition;
  stored::Entry entry;
  stored::Luw luw;
};

absl::Status NotRetained(const Definition& definition, Position position) {
  return Error(
      Reason::kUnknownLuw,
      fmt::format("{} retains no LUW {}", definition.name(), Number(position)));
}

absl::StatusOr<Reversible> Reversible::Find(System& system,
                                            const std::string& name,
                                            Position position) {
  DQ_ASSIGN(const Source source, system.FindSource(name));
  if (Number(position) <= source.queue.purged_through()) {
    return NotRetained(*source.definition, position);
  }
  const Position before{Number(position) - 1};
  DQ_ASSIGN(auto entry,
            EntryAfter(system.store(), source.definition->id, before));
  if (!entry ||
      entry->luws(LuwAfter(*entry, before)).position() != Number(position)) {
    return NotRetained(*source.definition, position);
  }
  stored::Luw luw = entry->luws(LuwAfter(*entry, before));
  entry->clear_chunk();
  return Reversible{source.definition, *std::move(entry), std::move(luw)};
}

// Undoes one DataSource's share of a LUW, from its last chunk to its first.
class UndoChunks final : public Pass {
 public:
  UndoChunks(System& system, const Source& source, Position position,
             uint32_t chunks)
      : store_(system.store()),
        state_(system.rows()),
        definition_(source.definition),
        queue_(source.queue),
        position_(position),
        reversal_key_(
            keys::At(keys::Series::kReversals, definition_->id, position)),
        max_step_bytes_(system.limits().max_commit_bytes / 4),
        chunks_left_(chunks) {}

  absl::StatusOr<std::optional<Changes>> Next(StagingId staged_rows,
                                              WorkingRows& rows) override {
    if (records_left_ == 0) {
      chunk_.reset();
      if (chunks_left_ == 0) {
        return std::nullopt;
      }
      DQ_TRY(ReadChunk(--chunks_left_));
    }
    if (!definition_->source.keep_state) {
      records_left_ = 0;
      return Changes{Opposite(*chunk_)};
    }
    const size_t count = step_.RecordsOf(records_left_);
    absl::StatusOr<Changes> changes = UndoLast(count, staged_rows, rows);
    if (storage::IsTooMuchAtOnce(changes.status())) {
      step_.NoteTooMuch(count);
      return Changes{RecordBatch(definition_->schema())};
    }
    step_.NoteSuccess();
    return changes;
  }

  void Publish(Position /*position*/, stored::Queue& /*queue*/,
               storage::WriteBatch& out) override {
    out.Put(reversal_key_, "");
  }

 private:
  absl::Status ReadChunk(uint32_t chunk) {
    DQ_ASSIGN(const auto reversed, store_.GetOne(reversal_key_));
    if (reversed) {
      return Error(
          Reason::kAlreadyReversed,
          fmt::format("LUW {} has been reversed already", Number(position_)));
    }
    DQ_ASSIGN(
        const auto piece,
        PieceReader(store_, definition_->id,
                    {Position{Number(position_) - 1}, chunk}, position_, 1)
            .Next());
    if (!piece) {
      return NotRetained(*definition_, position_);
    }
    DQ_ASSIGN(chunk_, piece->Decode(*definition_, definition_->version()));
    records_left_ = chunk_->size();
    return absl::OkStatus();
  }

  // If that is too much, this changes nothing.
  absl::StatusOr<Changes> UndoLast(size_t count, StagingId staged_rows,
                                   WorkingRows& rows) {
    size_t first = records_left_ - count;
    if (first != 0 && IsBeforeImage(chunk_->mode(first - 1))) {
      --first;
    }
    RecordBatch queued(definition_->schema());
    queued.Append(*chunk_, first, records_left_);
    DQ_ASSIGN(const auto row_keys, RowKeys(*definition_, queued, 0));
    const size_t max_bytes = StepSize::MaxBytes(count, max_step_bytes_);
    WorkingRows stored;
    DQ_TRY(state_.Fetch({{{&queue_, row_keys}}}, max_bytes, stored));
    // Each record may put its key's present row into an image.
    size_t image_bytes = 0;
    for (const std::string& key : row_keys) {
      image_bytes += stored.Get(key).size();
      if (rows.Add(key)) {
        rows.SetFetched(key, stored.Get(key));
      }
    }
    if (image_bytes > max_bytes) {
      return storage::TooMuchAtOnce();
    }
    DQ_TRY(FetchStagedRows(store_, staged_rows, row_keys, max_bytes, rows));
    records_left_ = first;
    return Undo(std::move(queued), row_keys, position_, stored,
                RowEditor(definition_, kStagedPosition, rows));
  }

  storage::ClaimedStore& store_;
  RowStore& state_;
  DefinitionPtr definition_;
  stored::Queue queue_;
  Position position_;
  std::string reversal_key_;
  size_t max_step_bytes_;
  uint32_t chunks_left_;
  std::optional<RecordBatch> chunk_;
  // Of that chunk.
  size_t records_left_ = 0;
  StepSize step_;
};

absl::StatusOr<LargePart> ReversalOf(System& system,
                                     const Reversible& original) {
  const Position position{original.luw.position()};
  const Definition& definition = *original.definition;
  if (!original.entry.completed() &&
      definition.process->images != Process::Images::kAdditive) {
    return Error(
        Reason::kNotReversible,
        fmt::format("LUW {} cannot be reversed: {} is not additive, and "
                    "had no state to tell what it held before; push a "
                    "correction instead",
                    Number(position), definition.name()));
  }
  const auto plan = [&system, position, chunks = original.chunks()](
                        const Source& source) -> PlannedPass {
    if (Number(position) <= source.queue.purged_through()) {
      return NotRetained(*source.definition, position);
    }
    return std::make_unique<UndoChunks>(system, source, position, chunks);
  };
  return LargePart{.definition = original.definition, .plan = plan};
}

// Looks in every DataSource that could have a share of the LUW.
absl::StatusOr<std::vector<Reversible>> SearchShares(System& system,
                                                     const stored::Luw& luw) {
  std::vector<std::string> candidates;
  DQ_TRY(system.ReadCatalog([&](const Catalog& catalog) {
    for (const auto& [name, source] : catalog.sources) {
      if (source.queue.head() >= luw.position()) {
        candidates.push_back(name);
      }
    }
    return absl::OkStatus();
  }));
  std::vector<Reversible> shares;
  for (const std::string& name : candidates) {
    auto share = Reversible::Find(system, name, Position{luw.position()});
    if (share.ok()) {
      shares.push_back(*std::move(share));
    } else if (ReasonOf(share.status()) != Reason::kUnknownLuw) {
      return share.status();
    }
  }
  const size_t all = 1 + luw.other_sources_size() + luw.unlisted_sources();
  if (shares.size() != all) {
    return Error(Reason::kUnknownLuw,
                 fmt::format("LUW {} went to {} DataSources, and only {} of "
                             "them retain it",
                             luw.position(), all, shares.size()));
  }
  return shares;
}

// Returns the LUW's shares in all of its DataSources.
absl::StatusOr<std::vector<Reversible>> FindShares(
    System& system, const v1::ReverseRequest& request) {
  const Position position{request.position()};
  std::vector<Reversible> shares(1);
  DQ_ASSIGN(shares[0], Reversible::Find(system, request.source(), position));
  const stored::Luw luw = shares[0].luw;
  if (luw.unlisted_sources() != 0) {
    return SearchShares(system, luw);
  }
  for (const std::string& other : luw.other_sources()) {
    DQ_ASSIGN(shares.emplace_back(), Reversible::Find(system, other, position));
  }
  return shares;
}

absl::StatusOr<std::vector<LargePart>> PlanReversal(
    System& system, const v1::ReverseRequest& request) {
  DQ_ASSIGN(const std::vector<Reversible> originals,
            FindShares(system, request));
  std::vector<LargePart> parts;
  for (const Reversible& original : originals) {
    DQ_ASSIGN(parts.emplace_back(), ReversalOf(system, original));
  }
  return parts;
}

}  // namespace

void Reverse(System& system, const v1::ReverseRequest& request,
             Reply<v1::ReverseResponse> reply) {
  auto parts = PlanReversal(system, request);
  if (!parts.ok()) {
    reply(parts.status());
    return;
  }
  StoreLargeLuw(system,
                {.header = {.reverses = Position{request.position()}},
                 .parts = *std::move(parts),
                 .staging = Staging(system.shared_from_this())},
                [reply = std::move(reply)](const PushOutcome& outcome) {
                  if (!outcome.ok()) {
                    reply(outcome.status());
                    return;
                  }
                  v1::ReverseResponse response;
                  response.set_position(outcome->position());
                  response.set_queued_records(outcome->queued_records());
                  reply(response);
                });
}

}  // namespace deltaq::server
