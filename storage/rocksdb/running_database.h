#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "storage/rocksdb/committer.h"
#include "storage/rocksdb/database.h"
#include "storage/rocksdb/reclaimer.h"
#include "storage/rocksdb/space_gauge.h"

namespace deltaq::storage {

// Calls a function about once a second, on a thread of its own.
class Ticker {
 public:
  explicit Ticker(std::function<void()> tick);

 private:
  std::jthread thread_;
};

// A database that is open for writing, with its committer and its background
// threads. It is of no further use after its first failure. Thread-safe.
class RunningDatabase {
 public:
  // Fails with kDamaged unless the database holds every commit. Upgrades the
  // format. REQUIRES: `folder` is the data folder and is locked. `gauge`
  // outlives the result.
  static absl::StatusOr<std::unique_ptr<RunningDatabase>> Open(
      const Folder& folder, const RocksDbOptions& options, SpaceGauge& gauge);

  // Makes an empty store, in place of any that the folder holds.
  static absl::Status CreateStore(const Folder& folder,
                                  const RocksDbOptions& options);

  RunningDatabase(std::unique_ptr<Database> database,
                  std::unique_ptr<HighWaterMark> mark, uint64_t commits,
                  SpaceGauge& gauge);
  ~RunningDatabase();

  Database& database() { return *database_; }
  Committer& committer() { return committer_; }
  Reclaimer& reclaimer() { return reclaimer_; }

 private:
  // Flushes the log of an idle store, and frees the space of deleted ranges.
  void Maintain();

  const std::unique_ptr<Database> database_;
  SpaceGauge& gauge_;
  Committer committer_;
  Reclaimer reclaimer_;
  uint64_t commits_at_last_maintenance_ = 0;
  // There are two threads, so that a long compaction never delays the mark.
  Ticker mark_ticker_;
  Ticker maintenance_ticker_;
};

}  // namespace deltaq::storage
