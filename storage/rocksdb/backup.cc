#include "storage/rocksdb/backup.h"

#include <fmt/format.h>
#include <rocksdb/version.h>

#include <random>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/read_only_store.h"

namespace deltaq::storage {
namespace {

absl::Status CopyStore(RunningDatabase& running, const Folder& from,
                       const Folder& to) {
  rocksdb::DB& db = running.database().db();
  DQ_TRY(FromDatabase(db.DisableFileDeletions()));
  const absl::Cleanup allow_deletions = [&] {
  // Another backup may still need its files. RocksDB 9 always minds that.
#if ROCKSDB_MAJOR < 9
    db.EnableFileDeletions(/*force=*/false).PermitUncheckedError();
#else
    db.EnableFileDeletions().PermitUncheckedError();
#endif
  };

  // Files only grow, so their sizes between two commits fix one moment.
  std::vector<rocksdb::LiveFileStorageInfo> files;
  rocksdb::Status listed;
  uint64_t commits = 0;
  running.committer().Pause([&] {
    rocksdb::LiveFilesStorageInfoOptions without_flush;
    without_flush.wal_size_for_flush = UINT64_MAX;
    listed = db.GetLiveFilesStorageInfo(without_flush, &files);
    commits = running.committer().commits();
  });
  DQ_TRY(FromFileSystem(listed));

  DQ_TRY(to.Create());
  DQ_TRY(BeginNewStore(to));
  const Folder copy = to.Child(kDatabaseFolder);
  for (const rocksdb::LiveFileStorageInfo& file : files) {
    DQ_TRY(running.database().health().status());
    DQ_TRY(file.replacement_contents.empty()
               ? copy.CopyFrom(from.Child(kDatabaseFolder),
                               file.relative_filename, file.size)
               : copy.Write(file.relative_filename, file.replacement_contents));
  }
  DQ_TRY(HighWaterMark::Create(to, commits));
  return FinishNewStore(to);
}

// Reads every block of the copy, and then every source system.
absl::Status CheckCopy(const Folder& copy, RocksDbOptions options,
                       const SystemCheck& check) {
  // The running store keeps its own memory meanwhile.
  options.memory_bytes /= 8;
  DQ_ASSIGN(std::unique_ptr<Database> database, OpenVerified(copy, options));
  DQ_TRY(FromDatabase(database->db().VerifyChecksum()));
  return CheckEverySystem(*NewReadOnlyStore(std::move(database), nullptr),
                          check);
}

absl::Status PublishCopy(RunningDatabase& running, const Folder& from,
                         const Folder& to, const RocksDbOptions& options,
                         const SystemCheck& check) {
  const Folder parent = to.Parent();
  const auto absent = [&]() -> absl::Status {
    DQ_ASSIGN(const std::set<std::string> names, parent.List());
    return names.contains(to.name()) || to.name().empty()
               ? Error(Reason::kInvalidArgument,
                       "it exists already. Name a new folder")
               : absl::OkStatus();
  };
  DQ_TRY(absent());
  const std::string partial =
      fmt::format("{}.partial-{:08x}", to.name(), std::random_device()());
  const absl::Cleanup remove = [&] { parent.Remove(partial).IgnoreError(); };
  DQ_TRY(CopyStore(running, from, parent.Child(partial)));
  DQ_TRY(CheckCopy(parent.Child(partial), options, check));
  DQ_TRY(absent());
  return parent.Rename(partial, to.name());
}

}  // namespace

absl::Status BackUpStore(RunningDatabase& running, const Folder& from,
                         const Folder& to, const RocksDbOptions& options,
                         const SystemCheck& check) {
  absl::Status status =
      to.PathOf("").starts_with(from.PathOf(""))
          ? Error(Reason::kInvalidArgument,
                  "it lies in the data folder. Name one outside it")
          : PublishCopy(running, from, to, options, check);
  if (status.ok()) {
    return status;
  }
  // Not retryable: a folder that is full or forbidden stays so.
  return Error(ReasonOf(status) == Reason::kDamaged ? Reason::kDamaged
                                                    : Reason::kInvalidArgument,
               fmt::format("cannot make the backup {}: {}", to.path(),
                           MessageOf(status)));
}

}  // namespace deltaq::storage
