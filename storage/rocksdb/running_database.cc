#include "storage/rocksdb/running_database.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "base/try.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/read_only_store.h"

namespace deltaq::storage {
namespace {

// A log of this size is moved into tables as soon as commits pause.
constexpr uint64_t kIdleLogBytes = uint64_t{4} << 20;

}  // namespace

Ticker::Ticker(std::function<void()> tick)
    : thread_([tick = std::move(tick)](const std::stop_token& stop) {
        std::mutex mutex;
        std::condition_variable_any stopped;
        std::unique_lock lock(mutex);
        while (!stopped.wait_for(lock, stop, std::chrono::seconds(1),
                                 [&] { return stop.stop_requested(); })) {
          tick();
        }
      }) {}

absl::StatusOr<std::unique_ptr<RunningDatabase>> RunningDatabase::Open(
    const Folder& folder, const RocksDbOptions& options, SpaceGauge& gauge) {
  DQ_ASSIGN(std::unique_ptr<Database> database, OpenVerified(folder, options));
  DQ_ASSIGN(const CommitCount commits, database->ReadCommitCount());
  database.reset();
  DQ_TRY(UpgradeFormat(folder));
  gauge.Measure();
  // Opening writes what the logs hold into tables, and so makes it durable.
  DQ_ASSIGN(database,
            Database::Open(folder.Child(kDatabaseFolder), options,
                           gauge.HasRoomToCompact()
                               ? Database::Mode::kWrite
                               : Database::Mode::kWriteWithoutCompaction));
  DQ_ASSIGN(std::unique_ptr<HighWaterMark> mark, HighWaterMark::Open(folder));
  DQ_TRY(mark->Raise(commits.highest));
  gauge.Measure();
  return std::make_unique<RunningDatabase>(std::move(database), std::move(mark),
                                           commits.highest, gauge);
}

absl::Status RunningDatabase::CreateStore(const Folder& folder,
                                          const RocksDbOptions& options) {
  DQ_TRY(BeginNewStore(folder));
  DQ_TRY(Database::Open(folder.Child(kDatabaseFolder), options,
                        Database::Mode::kCreate)
             .status());
  DQ_TRY(HighWaterMark::Create(folder, 0));
  return FinishNewStore(folder);
}

RunningDatabase::RunningDatabase(std::unique_ptr<Database> database,
                                 std::unique_ptr<HighWaterMark> mark,
                                 uint64_t commits, SpaceGauge& gauge)
    : database_(std::move(database)),
      gauge_(gauge),
      committer_(*database_, std::move(mark), commits),
      reclaimer_(*database_, committer_),
      mark_ticker_([this] {
        committer_.SyncMark();
        gauge_.Measure();
        database_->AllowCompaction(gauge_.HasRoomToCompact());
      }),
      maintenance_ticker_([this] { Maintain(); }) {}

RunningDatabase::~RunningDatabase() {
  database_->db().DisableManualCompaction();
  committer_.Sync().IgnoreError();
  committer_.SyncMark();
}

void RunningDatabase::Maintain() {
  if (!database_->health().status().ok()) {
    return;
  }
  const uint64_t commits = committer_.commits();
  if (std::exchange(commits_at_last_maintenance_, commits) == commits &&
      database_->wal().log_bytes() >= kIdleLogBytes &&
      gauge_.HasRoomToCompact()) {
    committer_.Flush();
  }
  reclaimer_.Run(gauge_.space().level);
}

}  // namespace deltaq::storage
