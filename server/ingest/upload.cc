// Streamed LUWs, from their header to their commit message. No lock is held
// here.

#include <algorithm>

#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/wire/wire.h"
#include "server/ingest/intake.h"
#include "server/ingest/snapshot.h"
#include "server/state/snapshot.h"

namespace deltaq::server {

struct Upload::State {
  // One DataSource's share.
  struct Part {
    Intake intake;
    // Of changes. A snapshot's or setup's records are staged by key instead.
    SegmentWriter changes;
    Selection selection;
    uint64_t records = 0;
  };

  State(std::shared_ptr<System> owner, v1::UploadHeader upload_header)
      : system(std::move(owner)),
        header(std::move(upload_header)),
        staging(system),
        content(staging.NewId()) {}

  bool whole_content() const {
    return header.has_snapshot() || header.has_setup();
  }

  absl::Status Begin();
  absl::StatusOr<Part*> AddPart(const std::string& source);
  absl::Status Add(v1::Records records);
  absl::Status Flush();
  absl::Status Flush(Part& part, storage::WriteBatch& out);
  LargePart Conclude(const Part& part) const;

  const std::shared_ptr<System> system;
  v1::UploadHeader header;
  Staging staging;
  const StagingId content;
  ByName<Part> parts;
  uint64_t bytes = 0;
  uint64_t unflushed_bytes = 0;
};

absl::Status Upload::State::Begin() {
  DQ_TRY(CheckSequence(header.sequence()));
  DQ_TRY(CheckLuwName(header.name()));
  DQ_TRY(system->CheckSpace());
  if (!whole_content()) {
    return absl::OkStatus();
  }
  const auto& sources = header.has_setup() ? header.setup().sources()
                                           : header.snapshot().sources();
  if (sources.empty()) {
    return Error(Reason::kInvalidArgument,
                 "a snapshot or setup must name its DataSources");
  }
  if (std::cmp_greater(header.snapshot().selections_size(),
                       system->limits().max_selections)) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("a snapshot may have at most {} selections",
                             system->limits().max_selections));
  }
  DQ_TRY(system->Look([this](const Catalog& catalog) {
    const uint64_t head = catalog.system.head();
    if (header.snapshot().since() > head) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("the snapshot's base {} lies beyond the head, {}",
                      header.snapshot().since(), head));
    }
    if (header.has_snapshot() && !header.snapshot().has_since()) {
      header.mutable_snapshot()->set_since(head);
    }
    return absl::OkStatus();
  }));
  DQ_ASSIGN(const bool may_be_retry,
            MayHaveReceipt(*system, header.sequence(), header.name()));
  for (const std::string& name : sources) {
    DQ_ASSIGN(const Part* part, AddPart(name));
    // Spares a long upload that is bound to fail.
    if (!may_be_retry) {
      DQ_ASSIGN(const Source source, system->FindSource(name));
      DQ_TRY(Conclude(*part).plan(source).status());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Upload::State::Part*> Upload::State::AddPart(
    const std::string& source) {
  DQ_ASSIGN(const Source found, system->FindSource(source));
  DQ_ASSIGN(const std::vector<Range> ranges,
            FromWire(header.snapshot().selections()));
  DQ_ASSIGN(Selection selection,
            Selection::Compile(*found.definition->schema(), ranges));
  Part part{Intake(found.definition, system->limits(),
                   {.whole_content = whole_content(),
                    .hashed = !header.name().empty()}),
            SegmentWriter(staging.NewId()), std::move(selection)};
  return &parts.emplace(source, std::move(part)).first->second;
}

absl::Status Upload::State::Add(v1::Records records) {
  const auto known = parts.find(records.source());
  Part* part = known == parts.end() ? nullptr : &known->second;
  if (part == nullptr && whole_content()) {
    return Error(
        Reason::kInvalidArgument,
        fmt::format("the upload's header does not name DataSource \"{:.200}\"",
                    records.source()));
  }
  if (part == nullptr) {
    DQ_ASSIGN(part, AddPart(records.source()));
  }
  const Limits& limits = system->limits();
  const size_t added = DecodedBytes(records, *part->intake.definition());
  DQ_TRY(CheckMessageBytes(added, limits));
  bytes += added;
  if (bytes > limits.max_luw_bytes) {
    return Error(Reason::kLimitExceeded,
                 fmt::format("the LUW is over the limit of {} bytes; split it",
                             limits.max_luw_bytes));
  }
  DQ_TRY(part->intake.Add(std::move(records)));
  unflushed_bytes += added;
  return unflushed_bytes >= limits.step_bytes / 2 ? Flush() : absl::OkStatus();
}

absl::Status Upload::State::Flush() {
  storage::WriteBatch batch;
  for (auto& [name, part] : parts) {
    DQ_TRY(Flush(part, batch));
  }
  unflushed_bytes = 0;
  return staging.Write(batch);
}

absl::Status Upload::State::Flush(Part& part, storage::WriteBatch& out) {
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
  return StageContent(definition, records, earlier, content, out);
}

LargePart Upload::State::Conclude(const Part& part) const {
  LargePart large{.definition = part.intake.definition(),
                  .records = part.changes};
  System& owner = *system;
  if (header.has_setup()) {
    large.plan = [&owner, id = content](const Source& source) {
      return SetupPass(owner, source, id);
    };
    large.publish = [](stored::Queue& queue, storage::WriteBatch&) {
      queue.set_unfilled(false);
    };
  } else if (header.has_snapshot()) {
    large.plan = [&owner, id = content,
                  snapshot = header.snapshot()](const Source& source) {
      return SnapshotPass(owner, source, id, snapshot);
    };
    if (header.snapshot().selections().empty()) {
      large.publish = [base = header.snapshot().since()](stored::Queue& queue,
                                                         storage::WriteBatch&) {
        queue.set_oldest_base(base);
      };
    }
  } else {
    large.plan = [&owner,
                  segment = part.changes.segment()](const Source& source) {
      return CompletionPass(owner, source, segment);
    };
  }
  return large;
}

Upload::Upload(std::unique_ptr<State> state) : state_(std::move(state)) {}

Upload::~Upload() = default;

absl::Status Upload::Add(v1::Records records) {
  return state_->Add(std::move(records));
}

void Upload::Commit(const v1::UploadCommit& commit,
                    Reply<v1::PushResponse> reply) {
  absl::Status status = state_->Flush();
  LuwHeader header{.name = {state_->header.name()},
                   .snapshot = state_->header.has_snapshot()};
  if (commit.has_extractor()) {
    header.extractor = commit.extractor();
  }
  std::vector<LargePart> parts;
  for (const auto& [name, part] : state_->parts) {
    status.Update(part.intake.Finish());
    if (part.records != 0 || state_->whole_content()) {
      header.name.hash += part.intake.hash();
      parts.push_back(state_->Conclude(part));
    }
  }
  if (!status.ok()) {
    reply(std::move(status));
    return;
  }
  StoreLargeLuw(state_->system,
                {state_->header.sequence(), std::move(header), std::move(parts),
                 std::move(state_->staging)},
                std::move(reply));
}

absl::StatusOr<std::unique_ptr<Upload>> Engine::BeginUpload(
    const v1::UploadHeader& header) {
  auto state = std::make_unique<Upload::State>(system_, header);
  DQ_TRY(state->Begin());
  return std::make_unique<Upload>(std::move(state));
}

}  // namespace deltaq::server
