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

  void Commit(const v1::UploadCommit& commit, Reply<v1::PushResponse> reply);

 private:
  // One DataSource's share.
  struct Part {
    Intake intake;
    // Changes are staged in their order, and whole content by key.
    SegmentWriter changes;
    StagedContent content;
    Selection selection;
    uint64_t records = 0;
  };

  bool whole_content() const {
    return header_.has_snapshot() || header_.has_setup();
  }

  absl::Status AnswerIfRefused(absl::Status status);
  absl::Status CheckHeader();
  absl::Status ChooseBase();
  absl::StatusOr<Part*> AddPart(const std::string& source);
  absl::Status Receive(v1::Records records);
  absl::Status Flush();
  absl::Status Flush(Part& part, storage::WriteBatch& out);
  LargePart ToLargePart(const Part& part) const;

  const std::shared_ptr<System> system_;
  const v1::UploadHeader header_;
  Staging staging_;
  const StagingId content_id_;
  // Of a snapshot or a setup.
  Position base_{};
  ByName<Part> parts_;
  uint64_t bytes_ = 0;
  uint64_t unflushed_bytes_ = 0;
  size_t largest_message_bytes_ = 0;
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
  DQ_TRY(system_->CheckSpace());
  if (!whole_content()) {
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
  DQ_TRY(ChooseBase());
  // Whether this repeats a named LUW shows only once all of it has arrived.
  DQ_ASSIGN(const bool may_be_repeat, IsNameInUse(*system_, header_.name()));
  for (const std::string& name : sources) {
    DQ_ASSIGN(const Part* part, AddPart(name));
    // This saves a long upload that is bound to fail.
    if (!may_be_repeat) {
      DQ_ASSIGN(const Source source, system_->FindSource(name));
      DQ_TRY(ToLargePart(*part).plan(source).status());
    }
  }
  return absl::OkStatus();
}

absl::Status Upload::Receiver::ChooseBase() {
  return system_->ReadCatalog([this](const Catalog& catalog) {
    const uint64_t head = catalog.system.head();
    const v1::Snapshot& snapshot = header_.snapshot();
    if (snapshot.since() > head) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("the snapshot's base {} lies beyond the head, {}",
                      snapshot.since(), head));
    }
    base_ = Position{snapshot.has_since() ? snapshot.since() : head};
    return absl::OkStatus();
  });
}

absl::StatusOr<Upload::Receiver::Part*> Upload::Receiver::AddPart(
    const std::string& source) {
  DQ_ASSIGN(const Source found, system_->FindSource(source));
  DQ_ASSIGN(const std::vector<Range> ranges,
            FromWire(header_.snapshot().selections()));
  DQ_ASSIGN(Selection selection,
            Selection::Compile(*found.definition->schema(), ranges));
  Part part{.intake = Intake(found.definition, system_->limits(),
                             {.whole_content = whole_content(),
                              .hashed = !header_.name().empty()}),
            .changes = SegmentWriter(staging_.NewId()),
            .content = {content_id_},
            .selection = std::move(selection)};
  return &parts_.emplace(source, std::move(part)).first->second;
}

absl::Status Upload::Receiver::Receive(v1::Records records) {
  const auto known = parts_.find(records.source());
  Part* part = known == parts_.end() ? nullptr : &known->second;
  if (part == nullptr && whole_content()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the upload's header does not name DataSource \"{:.200}\"",
                    records.source()));
  }
  if (part == nullptr) {
    DQ_ASSIGN(part, AddPart(records.source()));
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

absl::Status Upload::Receiver::Flush() {
  storage::WriteBatch batch;
  for (auto& [name, part] : parts_) {
    DQ_TRY(Flush(part, batch));
  }
  unflushed_bytes_ = 0;
  return staging_.Write(batch);
}

absl::Status Upload::Receiver::Flush(Part& part, storage::WriteBatch& out) {
  const Definition& definition = *part.intake.definition();
  DQ_ASSIGN(Intake::Checked checked, part.intake.Take());
  const RecordBatch& records = checked.records;
  const uint64_t earlier =
      std::exchange(part.records, part.records + records.size());
  if (!whole_content()) {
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
  return part.content.Add(definition, records, out);
}

LargePart Upload::Receiver::ToLargePart(const Part& part) const {
  LargePart large{.definition = part.intake.definition(),
                  .records = part.changes};
  System& system = *system_;
  if (header_.has_setup()) {
    large.plan = [&system, content = part.content,
                  base = base_](const Source& source) {
      return SetupPass(system, source, content, base);
    };
  } else if (header_.has_snapshot()) {
    large.plan = [&system, content = part.content, base = base_,
                  snapshot = header_.snapshot(), at_start = large.definition](
                     const Source& source) -> PlannedPass {
      DQ_TRY(CheckSelectsSameFields(snapshot, *at_start, *source.definition));
      return SnapshotPass(system, source, content, base, snapshot);
    };
  } else {
    large.plan = [&system,
                  segment = part.changes.segment()](const Source& source) {
      return CompletionPass(system, source, segment);
    };
  }
  return large;
}

void Upload::Receiver::Commit(const v1::UploadCommit& commit,
                              Reply<v1::PushResponse> reply) {
  if (first_answer_) {
    reply(*first_answer_);
    return;
  }
  LuwHeader header{.name = {header_.name()},
                   .snapshot = header_.has_snapshot(),
                   .refusal = Flush()};
  if (commit.has_extractor()) {
    header.extractor = commit.extractor();
  }
  std::vector<LargePart> parts;
  for (const auto& [name, part] : parts_) {
    header.refusal.Update(part.intake.Finish());
    if (part.records != 0 || whole_content()) {
      header.name.AddPart(*part.intake.definition(), part.intake.hash());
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
  absl::Status status = receiver_->Add(std::move(records));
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
