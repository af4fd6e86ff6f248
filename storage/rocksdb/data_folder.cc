#include "storage/rocksdb/data_folder.h"

#include <fmt/format.h>

#include <charconv>

#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/rocksdb/health.h"

namespace deltaq::storage {
namespace {

constexpr std::string_view kNewFormatFile = "FORMAT.new";
constexpr std::string_view kFormatWords = "deltaq store format ";

std::string FormatLine(uint32_t version) {
  return fmt::format("{}{}\n", kFormatWords, version);
}

}  // namespace

Folder DataFolder(const RocksDbOptions& options) {
  return {options.file_system ? options.file_system
                              : rocksdb::FileSystem::Default(),
          std::filesystem::absolute(std::filesystem::path(".") /
                                    options.directory)};
}

absl::StatusOr<FolderLock> LockDataFolder(const Folder& folder) {
  rocksdb::FileLock* lock = nullptr;
  const rocksdb::Status status =
      folder.file_system()->LockFile(folder.PathOf("LOCK"), {}, &lock, nullptr);
  if (!status.ok()) {
    return Error(Reason::kUnavailable,
                 fmt::format("the data folder {} is in use by another server, "
                             "or cannot be written to ({})",
                             folder.path(), status.ToString()));
  }
  return FolderLock(lock, [files = folder.file_system()](auto* held) {
    files->UnlockFile(held, {}, nullptr).PermitUncheckedError();
  });
}

absl::StatusOr<bool> HoldsStore(const Folder& folder) {
  DQ_ASSIGN(const std::set<std::string> names, folder.List());
  const auto has = [&](std::string_view name) {
    return names.contains(std::string(name));
  };
  return has(kFormatFile) || has(kSalvageFile) ||
         (!has(kNewFormatFile) &&
          (has(kDatabaseFolder) || has(kHighWaterFile)));
}

absl::StatusOr<uint32_t> ReadFormat(const Folder& folder) {
  DQ_ASSIGN(const std::set<std::string> names, folder.List());
  if (!names.contains(std::string(kFormatFile))) {
    return DamageError(folder.PathOf(kFormatFile) + " is missing");
  }
  DQ_ASSIGN(const std::string line, folder.ReadSmallFile(kFormatFile));
  uint32_t version = 0;
  if (line.starts_with(kFormatWords)) {
    std::from_chars(line.data() + kFormatWords.size(),
                    line.data() + line.size(), version);
  }
  if (version > kFormatVersion) {
    return Error(Reason::kUnsupported,
                 fmt::format("the store in {} has format {}, and this release "
                             "reads up to {}. Use a later release",
                             folder.path(), version, kFormatVersion));
  }
  if (version == 0 || line != FormatLine(version)) {
    return DamageError(folder.PathOf(kFormatFile) + " names no format");
  }
  return version;
}

absl::Status UpgradeFormat(const Folder& folder) {
  DQ_ASSIGN(const uint32_t version, ReadFormat(folder));
  if (version == kFormatVersion) {
    return absl::OkStatus();
  }
  // Not kNewFormatFile, which marks a store that may be dropped.
  constexpr std::string_view kDraft = "FORMAT.upgrade";
  DQ_TRY(folder.Write(kDraft, FormatLine(kFormatVersion)));
  return folder.Rename(kDraft, kFormatFile);
}

absl::Status BeginNewStore(const Folder& folder) {
  DQ_TRY(folder.Write(kNewFormatFile, FormatLine(kFormatVersion)));
  DQ_TRY(folder.Remove(kFormatFile));
  DQ_TRY(folder.Sync());
  DQ_TRY(folder.Remove(kDatabaseFolder));
  return folder.Child(kDatabaseFolder).Create();
}

absl::Status FinishNewStore(const Folder& folder) {
  DQ_TRY(folder.Child(kDatabaseFolder).Sync());
  DQ_TRY(folder.Sync());
  return folder.Rename(kNewFormatFile, kFormatFile);
}

}  // namespace deltaq::storage
