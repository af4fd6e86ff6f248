#include "storage/rocksdb/space_gauge.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "storage/rocksdb/data_folder.h"

namespace deltaq::storage {

SpaceGauge::SpaceGauge(Folder folder, const RocksDbOptions& options)
    : folder_(std::move(folder)),
      reserve_bytes_(options.reserve_bytes),
      max_bytes_(options.max_bytes),
      // Recovery writes one log's content into table files.
      ballast_bytes_(
          std::min(options.memory_bytes / 2, options.reserve_bytes / 2)) {}

Space SpaceGauge::space() const {
  const MutexLock lock(reading_mutex_);
  Space space = reading_;
  const uint64_t unmeasured = unmeasured_bytes_;

  const uint64_t used = space.used_bytes.value_or(0) + unmeasured;
  const uint64_t disk = space.free_bytes.value_or(UINT64_MAX);
  const uint64_t free = disk - std::min(disk, unmeasured);
  const uint64_t cap = max_bytes_.value_or(UINT64_MAX);
  if (free < reserve_bytes_ || used >= cap) {
    space.level = Space::Level::kFull;
  } else if (free / 2 < reserve_bytes_ || used >= cap / 5 * 4) {
    space.level = Space::Level::kLow;
  }
  space.reserve_is_running_out = free < reserve_bytes_ / 2;
  space.used_bytes = used;
  if (space.free_bytes) {
    space.free_bytes = std::min(free, cap - std::min(cap, used));
  }
  return space;
}

void SpaceGauge::AddCommit(const WriteBatch& batch) {
  uint64_t bytes = 0;
  for (const WriteBatch::Change& change : batch.changes) {
    bytes += change.key.size() + change.value.size();
  }
  unmeasured_bytes_ += bytes;
}

void SpaceGauge::Measure() {
  const MutexLock measuring(measure_mutex_);
  const uint64_t measured = unmeasured_bytes_;
  // An idle store with room seldom needs to look at each of its files.
  const bool list = measurements_++ % 5 == 0 || measured > 0 ||
                    space().level != Space::Level::kAmple;
  const std::optional<uint64_t> used = list ? MeasureUsedBytes() : std::nullopt;
  uint64_t free = 0;
  const bool knows_free = folder_.file_system()
                              ->GetFreeSpace(folder_.path(), {}, &free, nullptr)
                              .ok();
  if (!ballast_ && free > reserve_bytes_ + 2 * ballast_bytes_) {
    TakeBallast();
    free -= ballast_ ? ballast_bytes_ : 0;
  }

  const MutexLock lock(reading_mutex_);
  unmeasured_bytes_ -= measured;
  reading_.free_bytes = knows_free ? std::optional(free) : std::nullopt;
  if (used) {
    reading_.used_bytes = used;
  }
}

bool SpaceGauge::HasRoomToCompact() const {
  const MutexLock lock(reading_mutex_);
  return reading_.free_bytes.value_or(UINT64_MAX) >= reserve_bytes_ / 4 * 3;
}

void SpaceGauge::DropBallast() {
  const MutexLock lock(measure_mutex_);
  ballast_.reset();
}

std::optional<uint64_t> SpaceGauge::MeasureUsedBytes() const {
  std::vector<rocksdb::FileAttributes> files;
  if (!folder_.file_system()
           ->GetChildrenFileAttributes(folder_.PathOf(kDatabaseFolder), {},
                                       &files, nullptr)
           .ok()) {
    return std::nullopt;
  }
  uint64_t bytes = 0;
  for (const rocksdb::FileAttributes& file : files) {
    bytes += file.size_bytes;
  }
  return bytes;
}

// The file has no name, so its space is free again whenever the process ends.
void SpaceGauge::TakeBallast() {
  rocksdb::FileSystem& files = *folder_.file_system();
  const std::string path = folder_.PathOf("BALLAST");
  if (ballast_bytes_ > 0 &&
      files.NewWritableFile(path, {}, &ballast_, nullptr).ok()) {
    files.DeleteFile(path, {}, nullptr).PermitUncheckedError();
    // Where the file system cannot set space aside, the store does without.
    ballast_->Allocate(0, ballast_bytes_, {}, nullptr).PermitUncheckedError();
  }
}

}  // namespace deltaq::storage
