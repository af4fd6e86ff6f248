#include "client/sdk/luw_writer.h"

#include <algorithm>

#include "client/sdk/call.h"
#include "client/sdk/packing.h"
#include "model/batch/unchanged.h"

namespace deltaq {
namespace {

// For the small batches of all DataSources together.
constexpr size_t kMaxGatheredBytes = 8 * kPackageBytes;

// Nobody but the server knows how large unchanged values are. It completes one
// message all at once, and an upload in steps that fit its memory.
constexpr size_t kMaxHeldWithUnchangedValues = 256;

size_t CountWithUnchangedValues(const RecordBatch& records) {
  const std::vector<size_t> fields = FieldsWithUnchangedValues(records);
  size_t count = 0;
  for (size_t i = 0; !fields.empty() && i < records.size(); ++i) {
    const auto is_unchanged = [&](size_t field) {
      return SourceOfValue(records, i, field) != ValueSource::kRecord;
    };
    count += std::ranges::any_of(fields, is_unchanged) ? 1 : 0;
  }
  return count;
}

}  // namespace

LuwWriter::State::State(std::shared_ptr<ServerPool> pool,
                        std::shared_ptr<PushBatcher> batcher,
                        v1::UploadHeader header)
    : pool_(std::move(pool)),
      batcher_(std::move(batcher)),
      header_(std::move(header)) {}

absl::Status LuwWriter::State::Add(std::string_view source,
                                   const RecordBatch& records) {
  if (status_.ok()) {
    status_ = Gather(source, records);
  }
  return status_;
}

absl::Status LuwWriter::State::Replace(v1::Replacement replacement) {
  if (status_.ok()) {
    status_ = StartOver(std::move(replacement));
  }
  return status_;
}

absl::Status LuwWriter::State::Keep(std::string_view source,
                                    const RecordBatch* keys) {
  if (status_.ok()) {
    status_ = WriteKept(source, keys);
  }
  return status_;
}

absl::StatusOr<Receipt> LuwWriter::State::Commit(v1::UploadCommit commit) {
  DQ_TRY(std::exchange(
      status_, Error(Reason::kInvalidArgument, "this LUW is already ended")));
  DQ_TRY(CheckUtf8(commit));
  DQ_TRY(WriteGathered());
  if (!upload_ && (header_.has_snapshot() || header_.has_setup())) {
    DQ_TRY(BeginUpload());
  }
  if (upload_) {
    return upload_->Commit(std::move(commit));
  }
  held_.luw.set_name(header_.name());
  if (commit.has_extractor()) {
    // Its memos may be too large to share a message with other LUWs.
    held_.bytes += commit.extractor().ByteSizeLong();
    *held_.luw.mutable_extractor() = std::move(*commit.mutable_extractor());
  }
  DQ_TRY(batcher_->Send({&held_, 1}));
  return held_.result;
}

absl::Status LuwWriter::State::Gather(std::string_view source,
                                      const RecordBatch& records) {
  if (gathered_bytes_ >= kMaxGatheredBytes) {
    DQ_TRY(WriteGathered());
  }
  const size_t bytes = records.bytes();
  const bool small = bytes < kPackageBytes / 4;
  if (const auto found = gathered_.find(source); found != gathered_.end()) {
    RecordBatch& earlier = found->second;
    if (small && earlier.bytes() < kPackageBytes &&
        earlier.schema().id() == records.schema().id()) {
      earlier.Append(records, 0, records.size());
      gathered_bytes_ += bytes;
      return absl::OkStatus();
    }
    DQ_TRY(Write(source, earlier));
    gathered_bytes_ -= earlier.bytes();
    gathered_.erase(found);
  }
  if (!small) {
    return Write(source, records);
  }
  gathered_.emplace(source, records);
  gathered_bytes_ += bytes;
  return absl::OkStatus();
}

absl::Status LuwWriter::State::StartOver(v1::Replacement replacement) {
  const std::string& source = replacement.source();
  DQ_TRY(CheckUtf8("the DataSource", source));
  if (header_.has_snapshot() || header_.has_setup()) {
    return Error(Reason::kInvalidArgument,
                 "BeginSnapshot and Truncate belong in a LUW of changes, not "
                 "in a snapshot or a setup");
  }
  if (replacement.content() == v1::Replacement::CONTENT_SNAPSHOT) {
    // Left to the server, the base would move with each try of the upload.
    v1::DescribeSourceRequest request;
    request.set_source(source);
    DQ_ASSIGN(const v1::DescribeSourceResponse described,
              Call(*pool_, &v1::Producer::Stub::DescribeSource, request));
    replacement.set_since(described.head());
  }
  if (const auto dropped = gathered_.extract(source)) {
    gathered_bytes_ -= dropped.mapped().bytes();
  }
  if (!upload_) {
    auto& held = *held_.luw.mutable_records();
    const auto is_dropped = [&source](const v1::Records& package) {
      return package.source() == source;
    };
    held.erase(std::remove_if(held.begin(), held.end(), is_dropped),
               held.end());
    DQ_TRY(BeginUpload());
  }
  // A server that does not know this step refuses the upload.
  return upload_->Add(std::move(replacement));
}

// A server that does not know this step refuses the upload.
absl::Status LuwWriter::State::WriteKept(std::string_view source,
                                         const RecordBatch* keys) {
  DQ_TRY(CheckUtf8("the DataSource", source));
  if (!upload_) {
    DQ_TRY(BeginUpload());
  }
  if (keys == nullptr) {
    v1::KeptRows kept;
    kept.mutable_keys()->set_source(std::string(source));
    kept.set_all(true);
    return upload_->Add(std::move(kept));
  }
  return Pack(source, *keys, [this](v1::Records package) {
    v1::KeptRows kept;
    *kept.mutable_keys() = std::move(package);
    return upload_->Add(std::move(kept));
  });
}

absl::Status LuwWriter::State::WriteGathered() {
  for (const auto& [source, records] : gathered_) {
    DQ_TRY(Write(source, records));
  }
  gathered_.clear();
  gathered_bytes_ = 0;
  return absl::OkStatus();
}

absl::Status LuwWriter::State::Write(std::string_view source,
                                     const RecordBatch& records) {
  if (!upload_) {
    held_.bytes += records.bytes();
    held_with_unchanged_values_ += CountWithUnchangedValues(records);
    if (held_.bytes > kMessageBytes ||
        held_with_unchanged_values_ > kMaxHeldWithUnchangedValues) {
      DQ_TRY(BeginUpload());
    }
  }
  return Pack(source, records, [&](v1::Records package) {
    if (upload_) {
      return upload_->Add(std::move(package));
    }
    *held_.luw.add_records() = std::move(package);
    return absl::OkStatus();
  });
}

absl::Status LuwWriter::State::BeginUpload() {
  DQ_ASSIGN(upload_, SpooledUpload::Begin(*pool_, header_));
  for (v1::Records& package : *held_.luw.mutable_records()) {
    DQ_TRY(upload_->Add(std::move(package)));
  }
  return absl::OkStatus();
}

LuwWriter::LuwWriter(std::unique_ptr<State> state) : state_(std::move(state)) {}
LuwWriter::LuwWriter(LuwWriter&& other) noexcept = default;
LuwWriter& LuwWriter::operator=(LuwWriter&& other) noexcept = default;
LuwWriter::~LuwWriter() = default;

absl::Status LuwWriter::Add(std::string_view source,
                            const RecordBatch& records) {
  return state_->Add(source, records);
}

absl::Status LuwWriter::BeginSnapshot(std::string_view source,
                                      bool allow_mass_delete) {
  v1::Replacement replacement;
  replacement.set_source(std::string(source));
  replacement.set_content(v1::Replacement::CONTENT_SNAPSHOT);
  replacement.set_allow_mass_delete(allow_mass_delete);
  return state_->Replace(std::move(replacement));
}

absl::Status LuwWriter::Truncate(std::string_view source) {
  v1::Replacement replacement;
  replacement.set_source(std::string(source));
  replacement.set_content(v1::Replacement::CONTENT_EMPTY);
  return state_->Replace(std::move(replacement));
}

absl::Status LuwWriter::KeepRows(std::string_view source,
                                 const RecordBatch& keys) {
  return state_->Keep(source, &keys);
}

absl::Status LuwWriter::KeepAllRows(std::string_view source) {
  return state_->Keep(source, nullptr);
}

absl::StatusOr<Receipt> LuwWriter::Commit() { return state_->Commit({}); }

absl::StatusOr<Receipt> LuwWriter::Commit(const v1::ExtractorRun& run) {
  v1::UploadCommit commit;
  *commit.mutable_extractor() = run;
  return state_->Commit(std::move(commit));
}

}  // namespace deltaq
