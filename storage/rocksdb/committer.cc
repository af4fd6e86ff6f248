#include "storage/rocksdb/committer.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>
#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::storage {
namespace {

// Long enough to ride out a flush, and well within a client's deadline.
constexpr std::chrono::seconds kMaxStallWait(1);
constexpr std::chrono::milliseconds kStallPoll(1);

// After each range deletion, the next read sorts all those in the write buffer
// again, in space that is quadratic where they overlap.
constexpr size_t kRangeDeletionsPerFlush = 256;

bool IsRangeDeletion(const WriteBatch::Change& change) {
  return change.kind == WriteBatch::Change::Kind::kDeleteRange;
}

size_t EncodedBytes(std::string_view prefix, const WriteBatch& batch) {
  size_t bytes = 64;
  for (const WriteBatch::Change& change : batch.changes) {
    bytes += 16 + prefix.size() + change.key.size() + change.value.size();
  }
  return bytes;
}

rocksdb::Status Encode(Database& database, std::string_view prefix,
                       const WriteBatch::Change& change,
                       rocksdb::WriteBatch& batch) {
  rocksdb::ColumnFamilyHandle* family = database.handle(FamilyOf(change.key));
  const std::array<rocksdb::Slice, 2> key = {prefix, change.key};
  const std::array<rocksdb::Slice, 2> end = {prefix, change.value};
  const rocksdb::SliceParts key_parts(key.data(), 2);
  if (change.kind == WriteBatch::Change::Kind::kPut) {
    return batch.Put(family, key_parts, {&end[1], 1});
  }
  if (change.kind == WriteBatch::Change::Kind::kDelete) {
    return batch.Delete(family, key_parts);
  }
  return change.key < change.value
             ? batch.DeleteRange(family, key_parts, {end.data(), 2})
             : rocksdb::Status::OK();
}

}  // namespace

Committer::Committer(Database& database, std::unique_ptr<HighWaterMark> mark,
                     uint64_t commits)
    : database_(database),
      mark_(std::move(mark)),
      written_(commits),
      synced_(commits) {}

CommitResult Committer::Commit(std::string_view prefix, const WriteBatch& batch,
                               Durability durability,
                               const std::function<absl::Status()>& admit) {
  using Outcome = CommitResult::Outcome;
  rocksdb::WriteBatch encoded(EncodedBytes(prefix, batch));
  for (const WriteBatch::Change& change : batch.changes) {
    if (const auto s = Encode(database_, prefix, change, encoded); !s.ok()) {
      return {Outcome::kRejected, Error(Reason::kLimitExceeded, s.ToString())};
    }
  }

  const size_t range_deletions =
      std::ranges::count_if(batch.changes, IsRangeDeletion);
  const auto deadline = std::chrono::steady_clock::now() + kMaxStallWait;
  auto written = TryWrite(encoded, range_deletions, admit);
  while (written.ok() && !written->has_value()) {
    if (std::chrono::steady_clock::now() >= deadline) {
      return {Outcome::kRejected,
              Error(Reason::kOverloaded,
                    "the disk is behind with earlier writes. Try again")};
    }
    std::this_thread::sleep_for(kStallPoll);
    written = TryWrite(encoded, range_deletions, admit);
  }
  if (!written.ok()) {
    return {Outcome::kRejected, written.status()};
  }

  const absl::Status status = durability == Durability::kSynced
                                  ? SyncThrough(**written)
                                  : database_.health().status();
  return {status.ok() ? Outcome::kCommitted : Outcome::kUnknown, status};
}

absl::Status Committer::Sync() {
  uint64_t commit = 0;
  Pause([&] { commit = written_; });
  return SyncThrough(commit);
}

void Committer::SyncMark() { database_.health().Record(mark_->Sync()); }

void Committer::Pause(const std::function<void()>& work) {
  const MutexLock lock(write_mutex_);
  work();
}

void Committer::Flush() {
  database_.AwaitFlush();
  // RocksDB picks the families to flush before it holds up writes, and would
  // leave out one whose first write comes in between.
  Pause([&] { database_.BeginFlush(); });
  database_.AwaitFlush();
}

absl::StatusOr<std::optional<uint64_t>> Committer::TryWrite(
    rocksdb::WriteBatch& batch, size_t range_deletions,
    const std::function<absl::Status()>& admit) {
  const MutexLock lock(write_mutex_);
  DQ_TRY(admit());
  const rocksdb::Status status = Write(batch);
  if (status.IsIncomplete()) {
    return std::nullopt;
  }
  database_.health().Record(FromFileSystem(status));
  range_deletions_ += range_deletions;
  if (range_deletions_ >= kRangeDeletionsPerFlush) {
    range_deletions_ = 0;
    database_.BeginFlush();
  }
  return written_.load();
}

rocksdb::Status Committer::Write(rocksdb::WriteBatch& batch) {
  batch.SetSavePoint();
  rocksdb::Status status =
      batch.Merge(database_.handle(kCatalogFamily), kCommitCountKey,
                  CommitCount{.count = 1, .highest = written_ + 1}.Serialize());
  rocksdb::WriteOptions options;
  options.no_slowdown = true;
  if (status.ok()) {
    status = database_.db().Write(options, &batch);
  }
  if (status.ok()) {
    ++written_;
  } else {
    batch.RollbackToSavePoint().PermitUncheckedError();
  }
  return status;
}

absl::Status Committer::SyncThrough(uint64_t commit) {
  const MutexLock lock(sync_mutex_);
  if (synced_ < commit) {
    const uint64_t written = written_;
    DQ_TRY(database_.wal().SyncLog());
    database_.health().Record(mark_->Raise(written));
    synced_ = written;
  }
  return database_.health().status();
}

}  // namespace deltaq::storage
