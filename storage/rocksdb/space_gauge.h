#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "storage/rocksdb/folder.h"
#include "storage/rocksdb_store.h"

namespace deltaq::storage {

// Tells how much room the store has, and holds some of it back. Thread-safe.
class SpaceGauge {
 public:
  // `folder` is the data folder.
  SpaceGauge(Folder folder, const RocksDbOptions& options);

  // The last measurement, moved by what has been committed since.
  Space space() const;
  void NoteCommit(const WriteBatch& batch);

  // Call it about once a second.
  void Measure();

  // False when a compaction might take the room that acknowledgements need.
  bool HasRoomToCompact() const;

  // The ballast is disk space that the store takes while there is plenty. When
  // another program has filled the disk, dropping it lets the store recover and
  // go on with acknowledgements and purges.
  void DropBallast();

 private:
  std::optional<uint64_t> MeasureUsedBytes() const;
  void TakeBallast();

  const Folder folder_;
  const uint64_t reserve_bytes_;
  const std::optional<uint64_t> max_bytes_;
  const uint64_t ballast_bytes_;

  std::atomic<uint64_t> unmeasured_bytes_ = 0;
  mutable std::mutex reading_mutex_;
  Space reading_;

  // Held during I/O.
  std::mutex measure_mutex_;
  std::unique_ptr<rocksdb::FSWritableFile> ballast_;
  uint64_t measurements_ = 0;
};

}  // namespace deltaq::storage
