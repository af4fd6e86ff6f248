#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/mutex.h"
#include "storage/rocksdb/folder.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// Measures the store's disk space, and keeps some in reserve. Thread-safe.
class SpaceGauge {
 public:
  // `folder` is the data folder.
  SpaceGauge(Folder folder, const RocksDbOptions& options);

  // Returns the last measurement, adjusted for the commits since then.
  Space space() const;
  // Counts the batch's bytes as used, until the next measurement.
  void AddCommit(const WriteBatch& batch);

  // Reads the file sizes and the free space. Call it about once a second.
  void Measure();

  // Returns false if compacting might take the room that acknowledgements need.
  bool HasRoomToCompact() const;

  // The ballast is disk space that the store takes while there is plenty. When
  // another program has filled the disk, dropping it lets the store recover and
  // go on with acknowledgements and purges.
  void DropBallast();

 private:
  std::optional<uint64_t> MeasureUsedBytes() const;
  void TakeBallast() ABSL_EXCLUSIVE_LOCKS_REQUIRED(measure_mutex_);

  const Folder folder_;
  const uint64_t reserve_bytes_;
  const std::optional<uint64_t> max_bytes_;
  const uint64_t ballast_bytes_;

  std::atomic<uint64_t> unmeasured_bytes_ = 0;
  mutable Mutex reading_mutex_;
  Space reading_ ABSL_GUARDED_BY(reading_mutex_);

  // This is held during I/O, so space() never takes it.
  Mutex measure_mutex_;
  std::unique_ptr<rocksdb::FSWritableFile> ballast_
      ABSL_GUARDED_BY(measure_mutex_);
  uint64_t measurements_ ABSL_GUARDED_BY(measure_mutex_) = 0;
};

}  // namespace deltaq::storage
