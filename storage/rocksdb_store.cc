#include "storage/rocksdb_store.h"

#include <fmt/format.h>

#include <utility>

#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/embedded_store.h"
#include "storage/rocksdb/read_only_store.h"
#include "storage/rocksdb/salvage.h"

namespace deltaq::storage {
namespace {

absl::Status CheckNoSalvageIsUnfinished(const Folder& folder) {
  DQ_ASSIGN(const std::set<std::string> names, folder.List());
  if (names.contains(std::string(kSalvageFile))) {
    return DamageError(
        fmt::format("the salvage of {} was not finished", folder.path()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RocksDbStore>> RocksDbStore::Open(
    const RocksDbOptions& options) {
  const Folder folder = DataFolder(options);
  DQ_TRY(folder.Create());
  DQ_ASSIGN(FolderLock lock, LockDataFolder(folder));
  DQ_TRY(CheckNoSalvageIsUnfinished(folder));
  DQ_ASSIGN(const bool exists, HoldsStore(folder));
  if (!exists) {
    DQ_TRY(RunningDatabase::CreateStore(folder, options));
  }
  // The process that made the store may have died just before this sync.
  DQ_TRY(folder.Sync());
  return EmbeddedStore::OpenLocked(options, std::move(lock));
}

absl::StatusOr<std::unique_ptr<Store>> RocksDbStore::OpenForReading(
    const RocksDbOptions& options) {
  const Folder folder = DataFolder(options);
  DQ_ASSIGN(const bool exists, HoldsStore(folder));
  if (!exists) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("there is no store in {}", folder.path()));
  }
  DQ_ASSIGN(FolderLock lock, LockDataFolder(folder));
  DQ_TRY(CheckNoSalvageIsUnfinished(folder));
  DQ_ASSIGN(std::unique_ptr<Database> database, OpenVerified(folder, options));
  return NewReadOnlyStore(std::move(database), std::move(lock));
}

absl::StatusOr<std::filesystem::path> RocksDbStore::Salvage(
    const RocksDbOptions& options,
    const std::function<absl::Status(Store&)>& cut_off_subscriptions) {
  const Folder folder = DataFolder(options);
  DQ_ASSIGN(const bool exists, HoldsStore(folder));
  if (!exists) {
    return Error(Reason::kInvalidArgument,
                 fmt::format("{} holds no store to salvage", folder.path()));
  }
  DQ_ASSIGN(const FolderLock lock, LockDataFolder(folder));
  if (absl::Status format = ReadFormat(folder).status();
      ReasonOf(format) == Reason::kUnsupported) {
    return format;
  }
  DQ_ASSIGN(const Folder damaged, SetDamagedDatabaseAside(folder));
  DQ_TRY(RunningDatabase::CreateStore(folder, options));
  DQ_ASSIGN(const std::unique_ptr<EmbeddedStore> store,
            EmbeddedStore::OpenLocked(options, lock));
  DQ_TRY(CopyReadableKeys(damaged, options, *store));
  DQ_TRY(cut_off_subscriptions(*store));
  DQ_TRY(store->Sync());
  DQ_TRY(folder.Remove(kSalvageFile));
  DQ_TRY(folder.Sync());
  return damaged.path();
}

}  // namespace deltaq::storage
