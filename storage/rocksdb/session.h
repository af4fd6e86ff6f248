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

// The database from an opening that found every commit until its first failure,
// with the work that goes on in the background.
class Session {
 public:
  // `folder` is the data folder, and is locked. `gauge` outlives the session.
  static absl::StatusOr<std::unique_ptr<Session>> Open(
      const Folder& folder, const RocksDbOptions& options, SpaceGauge& gauge);

  // Makes an empty store, in place of any that the folder holds.
  static absl::Status CreateStore(const Folder& folder,
                                  const RocksDbOptions& options);

  Session(std::unique_ptr<Database> database,
          std::unique_ptr<HighWaterMark> mark, uint64_t commits,
          SpaceGauge& gauge);
  ~Session();

  Database& database() { return *database_; }
  Committer& committer() { return committer_; }
  Reclaimer& reclaimer() { return reclaimer_; }

 private:
  void Tidy();

  const std::unique_ptr<Database> database_;
  SpaceGauge& gauge_;
  Committer committer_;
  Reclaimer reclaimer_;
  uint64_t commits_at_last_tidy_ = 0;
  // Apart, so that a long compaction never delays the mark.
  Ticker mark_ticker_;
  Ticker tidy_ticker_;
};

}  // namespace deltaq::storage
