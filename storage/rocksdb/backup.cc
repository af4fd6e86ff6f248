#include "storage/rocksdb/backup.h"

#include <fmt/format.h>

#include <random>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"

namespace deltaq::storage {
namespace {

absl::Status CopyStore(Session& session, const Folder& from, const Folder& to) {
  rocksdb::DB& db = session.database().db();
  DQ_TRY(FromDatabase(db.DisableFileDeletions()));
  const absl::Cleanup allow_deletions = [&] {
    db.EnableFileDeletions(/*force=*/false).PermitUncheckedError();
  };

  // Files only grow, so their sizes between two commits fix one moment.
  std::vector<rocksdb::LiveFileStorageInfo> files;
  rocksdb::Status listed;
  uint64_t commits = 0;
  session.committer().Pause([&] {
    rocksdb::LiveFilesStorageInfoOptions without_flush;
    without_flush.wal_size_for_flush = UINT64_MAX;
    listed = db.GetLiveFilesStorageInfo(without_flush, &files);
    commits = session.committer().commits();
  });
  DQ_TRY(FromFileSystem(listed));

  DQ_TRY(to.Create());
  DQ_TRY(BeginNewStore(to));
  const Folder copy = to.Child(kDatabaseFolder);
  for (const rocksdb::LiveFileStorageInfo& file : files) {
    DQ_TRY(session.database().health().status());
    DQ_TRY(file.replacement_contents.empty()
               ? copy.CopyFrom(from.Child(kDatabaseFolder),
                               file.relative_filename, file.size)
               : copy.Write(file.relative_filename, file.replacement_contents));
  }
  DQ_TRY(HighWaterMark::Create(to, commits));
  return FinishNewStore(to);
}

absl::Status PublishCopy(Session& session, const Folder& from, const Folder& to,
                         RocksDbOptions options) {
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
  DQ_TRY(CopyStore(session, from, parent.Child(partial)));
  options.memory_bytes /= 8;
  DQ_TRY(
      VerifyStore(parent.Child(partial), options, /*thorough=*/true).status());
  DQ_TRY(absent());
  return parent.Rename(partial, to.name());
}

}  // namespace

absl::Status BackUpStore(Session& session, const Folder& from, const Folder& to,
                         const RocksDbOptions& options) {
  absl::Status status =
      to.PathOf("").starts_with(from.PathOf(""))
          ? Error(Reason::kInvalidArgument,
                  "it lies in the data folder. Name one outside it")
          : PublishCopy(session, from, to, options);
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
