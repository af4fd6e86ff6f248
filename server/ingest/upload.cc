// Receives a streamed LUW, from its header to its commit message, and stages
// its records. No lock is held here.

#include "server/ingest/upload.h"

#include <algorithm>

#include "base/check.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/wire/wire.h"
#include "server/ingest/intake.h"
#include "server/ingest/passes.h"
#include "server/state/first_fill.h"

namespace deltaq::server {
namespace {

// A snapshot's selections name the fields that its upload began with. Under a
// later schema, the same names could cover rows that it knows nothing of.
absl::Status CheckSelectsSameFields(const v1::Snapshot& snapshot,
                                    const Definition& at_start,
                                    const Definition& present) {
  if (at_start.version() == present.version()) {
    return absl::OkStatus();
  }
  const std::vector<FieldOrigin> origins =
      present.Origins(at_start.version(), present.version());
  for (const v1::Range& range : snapshot.selections()) {
    const std::optional<size_t> field = present.schema()->Find(range.field());
    if (!field ||
        origins[*field].index != at_start.schema()->Find(range.field()) ||
        origins[*field].change() > TypeChange::kWider) {
      return Error(
          Reason::kStaleSnapshot,
          fmt::format(
              "the snapshot of {} selects on {}, which was renamed, "
              "dropped or given another type during the upload; take a new one",
              present.name(), range.field()));
    }
  }
  return absl::OkStatus();
}

// An awaited snapshot is to bring the values of the present definition.
absl::Status CheckHasAwaitedFields(const Definition& at_start,
                                   const Source& source) {
  if (!source.queue.rereading() ||
      at_start.version() == source.definition->version()) {
    return absl::OkStatus();
  }
  return Error(Reason::kStaleSnapshot,
               fmt::format("the snapshot of {} began before its fields "
                           "changed; take a new one",
                           at_start.name()));
}

}  // namespace

class Upload::Receiver {
 public:
  Receiver(System& system, v1::UploadHeader header)
      : system_(system.shared_from_this()),
        header_(std::move(header)),
        staging_(system_),
        content_id_(staging_.NewId()) {}

  absl::Status Begin() {
    DQ_TRY(CheckSequence(header_.sequence()));
    return AnswerIfRefused(CheckHeader());
  }

  absl::Status Add(v1::Records records) {
    return first_answer_ ? absl::OkStatus()
                         : AnswerIfRefused(Receive(std::move(records)));
  }

  absl::Status Replace(const v1::Replacement& replacement) {
    return first_answer_ ? absl::OkStatus()
                         : AnswerIfRefused(StartPartOver(replacement));
  }

  absl::Status Keep(v1::KeptRows kept) {
    return first_answer_ ? absl::OkStatus()
                         : AnswerIfRefused(ReceiveKeptRows(std::move(kept)));
  }

  void Commit(const v1::UploadCommit& commit, Reply<v1::PushResponse> reply);

  size_t held_bytes() const {
    // These two are estimates, for each part and each of its selections.
    constexpr size_t kPartBytes = 1024;
    constexpr size_t kSelectionBytes = 256;
    return header_bytes_ + unflushed_bytes_ + before_image_bytes_ +
           merge_bytes_ + kept_bytes_ +
           parts_.size() *
               (kPartBytes +
                kSelectionBytes * header_.snapshot().selections_size());
  }

  absl::Status FreeHeldBytes() {
    return first_answer_ ? absl::OkStatus() : AnswerIfRefused(Flush());
  }

 private:
  enum class Kind : uint8_t { kChanges, kTruncation, kSnapshot, kSetup };

  // What the records of a part mean.
  struct Meaning {
    bool whole_content() const {
      return kind == Kind::kSnapshot || kind == Kind::kSetup;
    }

    Kind kind = Kind::kChanges;
    // Of a snapshot or a setup.
    Position base{};
    // Of a snapshot. Only its selections and its permission count.
    std::shared_ptr<const v1::Snapshot> snapshot;
  };

  // One DataSource's share.
  struct Part {
    Meaning meaning;
    Intake intake;
    // The meaning says which of these two is in use.
    SegmentWriter changes;
    UploadedContent content;
    Selection selection;
    uint64_t records = 0;
  };

  bool header_names_sources() const {
    return header_.has_snapshot() || header_.has_setup();
  }

  absl::Status AnswerIfRefused(absl::Status status);
  absl::Status CheckHeader();
  absl::StatusOr<Position> ReadHead() const;
  absl::StatusOr<Meaning> AsSnapshot(v1::Snapshot snapshot) const;
  absl::Status StartPartOver(const v1::Replacement& replacement);
  // Takes the place of any earlier part of that DataSource.
  absl::StatusOr<Part*> AddPart(const std::string& source,
                                const Meaning& meaning);
  absl::Status CheckCanSucceed(const Part& part) const;
  absl::Status Receive(v1::Records records);
  absl::Status ReceiveKeptRows(v1::KeptRows kept);
  absl::Status AddKeptKeys(v1::Records keys, const DefinitionPtr& definition,
                           KeptKeys& kept);
  absl::Status Flush();
  absl::Status Flush(Part& part, storage::WriteBatch& out);
  LargePart ToLargePart(const Part& part) const;
  bool IsWorthADraft(const Part& part) const;

  const std::shared_ptr<System> system_;
  const v1::UploadHeader header_;
  // A snapshot keeps a copy of it.
  const size_t header_bytes_ = 2 * header_.SpaceUsedLong();
  Staging staging_;
  const StagingId content_id_;
  Position head_at_start_{};
  // Whether this repeats a named LUW shows only once all of it has arrived.
  bool may_be_repeat_ = false;
  ByName<Part> parts_;
  uint64_t bytes_ = 0;
  uint64_t unflushed_bytes_ = 0;
  size_t largest_message_bytes_ = 0;
  // Of those that wait for their after images, in all parts.
  size_t before_image_bytes_ = 0;
  // What the largest merge will hold.
  size_t merge_bytes_ = 0;
  // Of the kept keys, in all parts.
  size_t kept_bytes_ = 0;
  // Is set if this upload was refused, but an earlier copy of it is stored.
  std::optional<v1::PushResponse> first_answer_;
};

// A refusal in the middle of the stream takes the same route as any answer.
absl::Status Upload::Receiver::AnswerIfRefused(absl::Status status) {
  if (status.ok() || IsRetryable(status)) {
    return status;
  }
  const LuwHeader refused{.refusal = std::move(status)};
  std::vector<PushOutcome> answers;
  DQ_TRY(system_->group_commit().Run(
      {.prefetch =
           [&](Prefetch& prefetch) {
             PrefetchReceipts(header_.sequence(), {&refused, 1}, prefetch);
           },
       .apply = [&](Transaction& transaction) -> absl::Status {
         DQ_ASSIGN(answers,
                   AnswerLuws(header_.sequence(), {&refused, 1}, transaction,
                              [&](size_t) { return refused.refusal; }));
         return absl::OkStatus();
       }}));
  DQ_ASSIGN(first_answer_, answers.front());
  return absl::OkStatus();
}

absl::Status Upload::Receiver::CheckHeader() {
  DQ_TRY(CheckLuwName(header_.name()));
  DQ_TRY(system_->CheckTakesRecords());
  DQ_ASSIGN(head_at_start_, ReadHead());
  DQ_ASSIGN(may_be_repeat_, IsNameInUse(*system_, header_.name()));
  if (!header_names_sources()) {
    return absl::OkStatus();
  }
  const auto& sources = header_.has_setup() ? header_.setup().sources()
                                            : header_.snapshot().sources();
  if (sources.empty()) {
    return Error(Reason::kInvalidArgument,
                 "a snapshot or setup must name its DataSources");
  }
  if (std::cmp_greater(header_.snapshot().selections_size(),
                       system_->limits().max_selections)) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a snapshot may have at most {} selections",
                             system_->limits().max_selections));
  }
  // Each DataSource holds its own form of them.
  constexpr int64_t kMaxSelectionsInAll = 1'000'000;
  if (int64_t{header_.snapshot().selections_size()} * sources.size() >
      kMaxSelectionsInAll) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("a snapshot's selections times its DataSources may be at "
                    "most {}; push them in several snapshots",
                    kMaxSelectionsInAll));
  }
  Meaning meaning{Kind::kSetup, head_at_start_};
  if (header_.has_snapshot()) {
    DQ_ASSIGN(meaning, AsSnapshot(header_.snapshot()));
  }
  for (const std::string& name : sources) {
    DQ_ASSIGN(const Part* part, AddPart(name, meaning));
    DQ_TRY(CheckCanSucceed(*part));
  }
  return absl::OkStatus();
}

absl::StatusOr<Position> Upload::Receiver::ReadHead() const {
  return system_->ReadCatalog([](const Catalog& catalog) {
    return absl::StatusOr<Position>(Position{catalog.system.head()});
  });
}

absl::StatusOr<Upload::Receiver::Meaning> Upload::Receiver::AsSnapshot(
    v1::Snapshot snapshot) const {
  DQ_ASSIGN(const Position head, ReadHead());
  const Position base =
      snapshot.has_since() ? Position{snapshot.since()} : head_at_start_;
  if (base > head) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the snapshot's base {} lies beyond the head, {}",
                             Number(base), Number(head)));
  }
  return Meaning{Kind::kSnapshot, base,
                 std::make_shared<const v1::Snapshot>(std::move(snapshot))};
}

absl::Status Upload::Receiver::StartPartOver(
    const v1::Replacement& replacement) {
  if (header_names_sources()) {
    return Error(Reason::kInvalidArgument,
                 "only an upload of changes takes a replacement, not a "
                 "snapshot or a setup");
  }
  Meaning meaning{Kind::kTruncation};
  if (replacement.content() == v1::Replacement::CONTENT_SNAPSHOT) {
    v1::Snapshot snapshot;
    snapshot.set_allow_mass_delete(replacement.allow_mass_delete());
    if (replacement.has_since()) {
      snapshot.set_since(replacement.since());
    }
    DQ_ASSIGN(meaning, AsSnapshot(std::move(snapshot)));
  } else if (replacement.content() != v1::Replacement::CONTENT_EMPTY) {
    return Error(Reason::kInvalidArgument,
                 "a replacement's content must be CONTENT_SNAPSHOT or "
                 "CONTENT_EMPTY");
  }
  DQ_ASSIGN(const Part* part, AddPart(replacement.source(), meaning));
  return meaning.kind == Kind::kSnapshot ? CheckCanSucceed(*part)
                                         : absl::OkStatus();
}

absl::StatusOr<Upload::Receiver::Part*> Upload::Receiver::AddPart(
    const std::string& source, const Meaning& meaning) {
  DQ_ASSIGN(const Source found, system_->FindSource(source));
  Selection selection;
  if (meaning.snapshot) {
    DQ_ASSIGN(const std::vector<Range> ranges,
              FromWire(meaning.snapshot->selections()));
    DQ_ASSIGN(selection,
              Selection::Compile(*found.definition->schema(), ranges));
  }
  // What an earlier part has staged stays under its ids until the upload ends.
  const auto earlier = parts_.extract(source);
  before_image_bytes_ -= earlier ? earlier.mapped().intake.held_bytes() : 0;
  if (earlier && earlier.mapped().content.kept) {
    kept_bytes_ -= earlier.mapped().content.kept->bytes();
  }
  StagingId changes_id{};
  StagingId content_id = content_id_;
  if (!earlier) {
    changes_id = staging_.NewId();
  } else if (earlier.mapped().records != 0) {
    changes_id = content_id = staging_.NewId();
  } else {
    changes_id = StagingId{earlier.mapped().changes.segment().id()};
    content_id = earlier.mapped().content.by_key.id;
  }
  Intake::Options options{.hashed = !header_.name().empty()};
  if (meaning.whole_content()) {
    options.content = Intake::Content::kWhole;
  } else if (meaning.kind == Kind::kTruncation) {
    options.content = Intake::Content::kChangesAfterTruncation;
  }
  Part part{.meaning = meaning,
            .intake = Intake(found.definition, system_->limits(), options),
            .changes = SegmentWriter(changes_id),
            .content = {.by_key = {content_id}},
            .selection = std::move(selection)};
  if (meaning.whole_content() && IsBlank(found.queue)) {
    part.content.in_order.emplace(changes_id);
  }
  return &parts_.emplace(source, std::move(part)).first->second;
}

// This saves a long upload that is bound to fail.
absl::Status Upload::Receiver::CheckCanSucceed(const Part& part) const {
  if (may_be_repeat_) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const Source source,
            system_->FindSource(part.intake.definition()->name()));
  return ToLargePart(part).plan(source).status();
}

absl::Status Upload::Receiver::Receive(v1::Records records) {
  const auto known = parts_.find(records.source());
  Part* part = known == parts_.end() ? nullptr : &known->second;
  if (part == nullptr && header_names_sources()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the upload's header does not name DataSource \"{:.200}\"",
                    records.source()));
  }
  if (part == nullptr) {
    DQ_ASSIGN(part, AddPart(records.source(), {}));
  }
  const Limits& limits = system_->limits();
  const DecodedSize added = MeasureRecords(records, *part->intake.definition());
  DQ_TRY(CheckMessageSize(added, limits));
  bytes_ += added.bytes;
  largest_message_bytes_ = std::max(largest_message_bytes_, added.bytes);
  if (bytes_ > limits.max_luw_bytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the LUW is over the limit of {} bytes; split it",
                             limits.max_luw_bytes));
  }
  const auto turn = system_->environment().AwaitTurn(added.bytes);
  DQ_TRY(part->intake.Add(std::move(records)));
  unflushed_bytes_ += added.bytes;
  return unflushed_bytes_ >= limits.step_bytes / 2 ? Flush() : absl::OkStatus();
}

absl::Status Upload::Receiver::ReceiveKeptRows(v1::KeptRows kept) {
  const auto found = parts_.find(kept.keys().source());
  if (found == parts_.end() || found->second.meaning.kind != Kind::kSnapshot) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("only a snapshot can keep rows, and the upload "
                             "has none of DataSource \"{:.200}\"",
                             kept.keys().source()));
  }
  Part& part = found->second;
  auto keys =
      part.content.kept ? part.content.kept : std::make_shared<KeptKeys>();
  if (kept.all()) {
    keys->AddAll();
  } else {
    DQ_TRY(AddKeptKeys(std::move(*kept.mutable_keys()),
                       part.intake.definition(), *keys));
  }
  if (!keys->empty()) {
    part.content.kept = std::move(keys);
  }
  return absl::OkStatus();
}

absl::Status Upload::Receiver::AddKeptKeys(v1::Records keys,
                                           const DefinitionPtr& definition,
                                           KeptKeys& kept) {
  constexpr size_t kMaxKeptBytes = 4 << 20;
  const DecodedSize size = MeasureRecords(keys, *definition);
  DQ_TRY(CheckMessageSize(size, system_->limits()));
  const auto turn = system_->environment().AwaitTurn(size.bytes);
  DQ_ASSIGN(const Intake::Checked decoded,
            Intake(definition, system_->limits(), {}).Decode(std::move(keys)));
  // In steps, so that one large message cannot fill the set far over its limit.
  constexpr size_t kKeysPerStep = 256;
  const RecordBatch& records = decoded.records;
  RecordBatch step(records.schema_ptr());
  for (size_t begin = 0; begin < records.size(); begin += kKeysPerStep) {
    step.Clear();
    step.Append(records, begin, std::min(records.size(), begin + kKeysPerStep));
    const size_t before = kept.bytes();
    DQ_TRY(kept.Add(*definition, step));
    kept_bytes_ += kept.bytes() - before;
    if (kept_bytes_ > kMaxKeptBytes) {
      return Error(Reason::kLimitExceeded,
                   fmt::format("the keys of the kept rows take over {} bytes; "
                               "keep all rows instead",
                               kMaxKeptBytes));
    }
  }
  return absl::OkStatus();
}

absl::Status Upload::Receiver::Flush() {
  storage::WriteBatch batch;
  for (auto& [name, part] : parts_) {
    if (part.intake.has_added()) {
      DQ_TRY(Flush(part, batch));
    }
  }
  unflushed_bytes_ = 0;
  if (const size_t most = system_->limits().max_held_bytes();
      before_image_bytes_ > most) {
    return Error(
        Reason::kLimitExceeded,
        fmt::format("over {} bytes of before images wait for their after "
                    "images; put each after image close to its before image",
                    most));
  }
  return staging_.Write(batch);
}

absl::Status Upload::Receiver::Flush(Part& part, storage::WriteBatch& out) {
  const Definition& definition = *part.intake.definition();
  const size_t held_before = part.intake.held_bytes();
  DQ_ASSIGN(Intake::Checked checked, part.intake.Take());
  before_image_bytes_ += part.intake.held_bytes() - held_before;
  const RecordBatch& records = checked.records;
  const uint64_t earlier =
      std::exchange(part.records, part.records + records.size());
  if (!part.meaning.whole_content()) {
    part.changes.Add(records, definition.version(), out,
                     std::move(checked.package));
    return absl::OkStatus();
  }
  for (size_t i = 0; i < records.size(); ++i) {
    if (!part.selection.Matches(records, i)) {
      return RecordError(
          Reason::kInvalidRecord, {definition.name(), earlier + i + 1},
          fmt::format("{} lies outside the snapshot's selection; "
                      "leave the row out, or widen the selection",
                      DescribeKey(records, i)));
    }
  }
  if (!part.content.in_order) {
    const size_t step_bytes = system_->limits().step_bytes;
    DQ_TRY(part.content.by_key.Add(definition, records, step_bytes, out));
    // Beside the blocks, it holds a page of them and a page of the state.
    merge_bytes_ = std::max(merge_bytes_, part.content.by_key.open_block_bytes +
                                              2 * std::min(bytes_, step_bytes));
    return absl::OkStatus();
  }
  part.content.in_order->Add(records, definition.version(), out,
                             std::move(checked.package));
  return absl::OkStatus();
}

LargePart Upload::Receiver::ToLargePart(const Part& part) const {
  const auto plan =
      [&system = *system_, meaning = part.meaning,
       at_start = part.intake.definition(), content = part.content,
       changes = part.changes.segment()](const Source& source) -> PlannedPass {
    switch (meaning.kind) {
      case Kind::kTruncation:
        return TruncationPass(system, source, content.by_key.id, changes);
      case Kind::kSnapshot:
        DQ_TRY(CheckSelectsSameFields(*meaning.snapshot, *at_start,
                                      *source.definition));
        DQ_TRY(CheckHasAwaitedFields(*at_start, source));
        return SnapshotPass(system, source, content, meaning.base,
                            *meaning.snapshot);
      case Kind::kSetup:
        return SetupPass(system, source, content, meaning.base);
      default:
        return CompletionPass(system, source, changes);
    }
  };
  return {.definition = part.intake.definition(),
          .plan = plan,
          .records = part.changes,
          .snapshot = part.meaning.kind == Kind::kSnapshot,
          .merges = part.meaning.kind != Kind::kChanges,
          .may_be_drafted = IsWorthADraft(part)};
}

bool Upload::Receiver::IsWorthADraft(const Part& part) const {
  if (part.meaning.kind != Kind::kSnapshot || part.content.in_order) {
    return false;
  }
  const auto source = system_->FindSource(part.intake.definition()->name());
  return source.ok() && source->queue.rows() + part.records >=
                            system_->limits().min_drafted_rows;
}

void Upload::Receiver::Commit(const v1::UploadCommit& commit,
                              Reply<v1::PushResponse> reply) {
  if (first_answer_) {
    reply(*first_answer_);
    return;
  }
  LuwHeader header{.name = {header_.name()}, .refusal = Flush()};
  if (commit.has_extractor()) {
    header.extractor = commit.extractor();
    const auto own = parts_.find(commit.extractor().source());
    header.snapshot_run =
        header_.has_snapshot() ||
        (own != parts_.end() && own->second.meaning.kind == Kind::kSnapshot);
  }
  std::vector<LargePart> parts;
  for (const auto& [name, part] : parts_) {
    header.refusal.Update(part.intake.Finish());
    if (part.records != 0 || part.meaning.kind != Kind::kChanges) {
      const auto& kept = part.content.kept;
      header.name.AddPart(*part.intake.definition(),
                          part.intake.hash() + (kept ? kept->hash() : 0));
      parts.push_back(ToLargePart(part));
    }
  }
  StoreLargeLuw(*system_,
                {header_.sequence(), std::move(header), std::move(parts),
                 std::move(staging_), largest_message_bytes_},
                std::move(reply));
}

Upload::Upload(std::unique_ptr<Receiver> receiver)
    : receiver_(std::move(receiver)) {}

Upload::~Upload() = default;

absl::Status Upload::Add(v1::Records records) {
  DQ_CHECK(receiver_ != nullptr, "no call follows an upload's error or commit");
  return EndIfFailed(receiver_->Add(std::move(records)));
}

absl::Status Upload::Replace(const v1::Replacement& replacement) {
  DQ_CHECK(receiver_ != nullptr, "no call follows an upload's error or commit");
  return EndIfFailed(receiver_->Replace(replacement));
}

absl::Status Upload::Keep(v1::KeptRows kept) {
  DQ_CHECK(receiver_ != nullptr, "no call follows an upload's error or commit");
  return EndIfFailed(receiver_->Keep(std::move(kept)));
}

size_t Upload::held_bytes() const {
  return receiver_ ? receiver_->held_bytes() : 0;
}

absl::Status Upload::FreeHeldBytes() {
  DQ_CHECK(receiver_ != nullptr, "no call follows an upload's error or commit");
  return EndIfFailed(receiver_->FreeHeldBytes());
}

absl::Status Upload::EndIfFailed(absl::Status status) {
  if (!status.ok()) {
    receiver_.reset();
  }
  return status;
}

void Upload::Commit(const v1::UploadCommit& commit,
                    Reply<v1::PushResponse> reply) {
  DQ_CHECK(receiver_ != nullptr, "no call follows an upload's error or commit");
  // The reply may destroy this upload.
  const std::unique_ptr<Receiver> receiver = std::move(receiver_);
  receiver->Commit(commit, std::move(reply));
}

absl::StatusOr<std::unique_ptr<Upload>> BeginUpload(
    System& system, const v1::UploadHeader& header) {
  auto receiver = std::make_unique<Upload::Receiver>(system, header);
  DQ_TRY(receiver->Begin());
  return std::make_unique<Upload>(std::move(receiver));
}

}  // namespace deltaq::server
