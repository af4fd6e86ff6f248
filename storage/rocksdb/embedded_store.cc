#include "storage/rocksdb/embedded_store.h"

#include <fmt/format.h>

#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/rocksdb/backup.h"

namespace deltaq::storage {
namespace {

constexpr std::chrono::seconds kReopenPause(1);

}  // namespace

absl::StatusOr<std::unique_ptr<EmbeddedStore>> EmbeddedStore::OpenLocked(
    const RocksDbOptions& options, FolderLock lock) {
  auto store = std::make_unique<EmbeddedStore>(options, std::move(lock));
  const WriterLock opening(store->running_mutex_);
  DQ_ASSIGN(store->running_,
            RunningDatabase::Open(store->folder_, options, store->gauge_));
  return store;
}

EmbeddedStore::EmbeddedStore(RocksDbOptions options, FolderLock lock)
    : options_(std::move(options)),
      folder_(DataFolder(options_)),
      lock_(std::move(lock)),
      gauge_(folder_, options_) {}

absl::Status EmbeddedStore::Sync() {
  const ReaderLock lock(running_mutex_);
  DQ_TRY(DatabaseHealth());
  return running_->committer().Sync();
}

absl::StatusOr<std::vector<std::string>> EmbeddedStore::ListSystems() {
  DQ_TRY(ReopenIfFailed());
  const ReaderLock lock(running_mutex_);
  DQ_TRY(DatabaseHealth());
  return running_->database().ListSystems();
}

absl::StatusOr<Claim> EmbeddedStore::ClaimSystem(const std::string& system) {
  if (system.empty() || system.size() > kMaxSystemBytes) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("a source system's name has 1 to {} bytes",
                             kMaxSystemBytes));
  }
  DQ_TRY(ReopenIfFailed());
  const ReaderLock lock(running_mutex_);
  DQ_TRY(DatabaseHealth());
  DQ_TRY(Register(system));
  Claim claim{system};
  {
    const MutexLock claims_lock(claims_mutex_);
    claim.token = tokens_[system] = ++last_token_;
  }
  DQ_TRY(running_->committer().Sync());
  return claim;
}

absl::Status EmbeddedStore::CheckClaim(const Claim& claim) {
  const ReaderLock lock(running_mutex_);
  return Check(claim);
}

absl::StatusOr<std::vector<std::optional<std::string>>> EmbeddedStore::Get(
    const Claim& claim, std::span<const std::string> keys, size_t max_bytes) {
  const ReaderLock lock(running_mutex_);
  DQ_TRY(Check(claim));
  auto values =
      running_->database().Get(SystemPrefix(claim.system), keys, max_bytes);
  // Otherwise the read may have seen a later claim's commit, or a failed one.
  DQ_TRY(Check(claim));
  return values;
}

absl::StatusOr<Page> EmbeddedStore::Scan(const Claim& claim,
                                         const KeyRange& range,
                                         size_t max_bytes) {
  const ReaderLock lock(running_mutex_);
  DQ_TRY(Check(claim));
  auto page =
      running_->database().Scan(SystemPrefix(claim.system), range, max_bytes);
  DQ_TRY(Check(claim));
  return page;
}

CommitResult EmbeddedStore::Commit(const Claim& claim, const WriteBatch& batch,
                                   Durability durability) {
  const ReaderLock lock(running_mutex_);
  if (absl::Status refusal = Check(claim); !refusal.ok()) {
    return {CommitResult::Outcome::kRejected, std::move(refusal)};
  }
  const std::string prefix = SystemPrefix(claim.system);
  CommitResult result = running_->committer().Commit(
      prefix, batch, durability,
      [&]()
          ABSL_SHARED_LOCKS_REQUIRED(running_mutex_) { return Check(claim); });
  if (result.outcome == CommitResult::Outcome::kCommitted) {
    running_->reclaimer().AddDeletions(prefix, batch);
    gauge_.AddCommit(batch);
  }
  return result;
}

Space EmbeddedStore::space() const { return gauge_.space(); }

absl::Status EmbeddedStore::Backup(const std::filesystem::path& directory,
                                   const SystemCheck& check) {
  if (!directory.is_absolute()) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("the backup's folder \"{}\" is not an absolute "
                             "path on the server",
                             directory.string()));
  }
  DQ_TRY(ReopenIfFailed());
  const ReaderLock lock(running_mutex_);
  DQ_TRY(DatabaseHealth());
  return BackUpStore(*running_, folder_,
                     Folder(folder_.file_system(), directory), options_, check);
}

absl::Status EmbeddedStore::ReopenIfFailed() {
  {
    const ReaderLock lock(running_mutex_);
    if (DatabaseHealth().ok()) {
      return absl::OkStatus();
    }
  }
  const WriterLock lock(running_mutex_);
  return Reopen();
}

absl::Status EmbeddedStore::Reopen() {
  absl::Status failure = DatabaseHealth();
  // Opening does not read every table, so it would succeed and hide the damage.
  if (failure.ok() || ReasonOf(failure) == Reason::kDamaged ||
      std::chrono::steady_clock::now() < next_open_) {
    return failure;
  }
  if (options_.warn) {
    options_.warn(fmt::format("opening the store again after a failure: {}",
                              MessageOf(failure)));
  }
  {
    const MutexLock lock(claims_mutex_);
    tokens_.clear();
  }
  running_.reset();
  gauge_.DropBallast();
  auto running = RunningDatabase::Open(folder_, options_, gauge_);
  open_failure_ = running.status();
  if (running.ok()) {
    running_ = *std::move(running);
  } else {
    next_open_ = std::chrono::steady_clock::now() + kReopenPause;
  }
  return open_failure_;
}

absl::Status EmbeddedStore::DatabaseHealth() {
  return running_ ? running_->database().health().status() : open_failure_;
}

absl::Status EmbeddedStore::Check(const Claim& claim) {
  const MutexLock lock(claims_mutex_);
  const auto token = tokens_.find(claim.system);
  if (token == tokens_.end() || token->second != claim.token ||
      !DatabaseHealth().ok()) {
    return NotOwnerError(claim.system, "");
  }
  return absl::OkStatus();
}

absl::Status EmbeddedStore::Register(const std::string& system) {
  const std::string key = std::string(kSystemKeys) + system;
  DQ_ASSIGN(const auto known,
            running_->database().Get("", {&key, 1}, SIZE_MAX));
  if (known[0]) {
    return absl::OkStatus();
  }
  WriteBatch batch;
  batch.Put(key, "");
  return running_->committer()
      .Commit("", batch, Durability::kDeferred,
              [&]() ABSL_SHARED_LOCKS_REQUIRED(running_mutex_) {
                return DatabaseHealth();
              })
      .status;
}

}  // namespace deltaq::storage
