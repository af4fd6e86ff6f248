#include "storage/rocksdb/read_only_store.h"

#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::storage {
namespace {

class ReadOnlyStore final : public Store {
 public:
  ReadOnlyStore(std::unique_ptr<Database> database, FolderLock lock)
      : lock_(std::move(lock)), database_(std::move(database)) {}

  absl::StatusOr<std::vector<std::string>> ListSystems() override {
    return database_->ListSystems();
  }

  absl::StatusOr<Claim> ClaimSystem(const std::string& system) override {
    return Claim{system};
  }

  absl::Status CheckClaim(const Claim& /*claim*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<std::optional<std::string>>> Get(
      const Claim& claim, std::span<const std::string> keys,
      size_t max_bytes) override {
    return database_->Get(SystemPrefix(claim.system), keys, max_bytes);
  }

  absl::StatusOr<Page> Scan(const Claim& claim, const KeyRange& range,
                            size_t max_bytes) override {
    return database_->Scan(SystemPrefix(claim.system), range, max_bytes);
  }

  CommitResult Commit(const Claim& /*claim*/, const WriteBatch& /*batch*/,
                      Durability /*durability*/) override {
    return {CommitResult::Outcome::kRejected,
            Error(Reason::kUnsupported, "the store is open for reading only")};
  }

  Space space() const override { return {}; }

 private:
  const FolderLock lock_;
  const std::unique_ptr<Database> database_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> OpenVerified(
    const Folder& folder, const RocksDbOptions& options) {
  DQ_TRY(ReadFormat(folder).status());
  DQ_ASSIGN(std::unique_ptr<Database> database,
            Database::Open(folder.Child(kDatabaseFolder), options,
                           Database::Mode::kRead));
  DQ_ASSIGN(const CommitCount commits, database->ReadCommitCount());
  DQ_TRY(CheckCommitCount(commits, folder));
  return database;
}

std::unique_ptr<Store> NewReadOnlyStore(std::unique_ptr<Database> database,
                                        FolderLock lock) {
  return std::make_unique<ReadOnlyStore>(std::move(database), std::move(lock));
}

}  // namespace deltaq::storage
