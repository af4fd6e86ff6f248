#include "storage/rocksdb/wal.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <string_view>
#include <utility>

#include "storage/rocksdb/crc32c.h"
#include "storage/rocksdb/folder.h"

namespace deltaq::storage {
namespace {

using rocksdb::IODebugContext;
using rocksdb::IOOptions;
using rocksdb::IOStatus;

// A log is a sequence of blocks, and no record crosses from one to the next. A
// record's header is a checksum (4 bytes), a length (2) and a type (1).
constexpr size_t kLogBlockBytes = 32768;
constexpr size_t kRecordHeaderBytes = 7;
// What a disk writes whole or not at all.
constexpr size_t kSectorBytes = 512;

// Zeros double the bytes written, which pays only while commits are small.
constexpr size_t kSmallAppendBytes = 8192;
constexpr size_t kSmallAppendsBeforeZeros = 16;
constexpr size_t kZerosAheadBytes = size_t{1} << 18;

bool IsLog(const std::string& path) { return path.ends_with(".log"); }

// Whether a sector that the bytes from `begin` to `end` touch still has its
// zeros, from `begin` on.
bool TouchesBlankSector(std::string_view block, size_t begin, size_t end) {
  for (size_t at = begin; at < std::min(end, block.size());) {
    const size_t next = (at / kSectorBytes + 1) * kSectorBytes;
    if (block.substr(at, next - at).find_first_not_of('\0') ==
        std::string_view::npos) {
      return true;
    }
    at = next;
  }
  return false;
}

// Where the first record begins that never reached the disk whole, or else the
// block's end. A record that fails its checksum in any other way is damaged,
// and is left for RocksDB to report.
size_t WrittenBytes(std::string_view block) {
  for (size_t at = 0; at + kRecordHeaderBytes <= block.size();) {
    const auto* header = reinterpret_cast<const unsigned char*>(&block[at]);
    const size_t length = boost::endian::load_little_u16(header + 4);
    const size_t end = at + kRecordHeaderBytes + length;
    if (TouchesBlankSector(block, at, end)) {
      const uint32_t crc = Crc32c(block.substr(at + 6, 1 + length));
      const uint32_t masked = std::rotr(crc, 15) + 0xa282ead8;
      if (masked != boost::endian::load_little_u32(header)) {
        return at;
      }
    }
    at = end;
  }
  return block.size();
}

class LogReader final : public rocksdb::FSSequentialFile {
 public:
  explicit LogReader(std::unique_ptr<rocksdb::FSSequentialFile> file)
      : file_(std::move(file)) {}

  IOStatus Read(size_t bytes, const IOOptions& options, rocksdb::Slice* result,
                char* scratch, IODebugContext* debug) override {
    if (bytes != kLogBlockBytes) {
      return IOStatus::NotSupported("a log is read block by block");
    }
    result->clear();
    if (ended_) {
      return IOStatus::OK();
    }
    IOStatus status = file_->Read(bytes, options, result, scratch, debug);
    if (status.ok()) {
      *result = {result->data(), WrittenBytes(result->ToStringView())};
      ended_ = result->size() < bytes;
    }
    return status;
  }

  IOStatus Skip(uint64_t /*bytes*/) override {
    return IOStatus::NotSupported("a log is read from its start");
  }

 private:
  const std::unique_ptr<rocksdb::FSSequentialFile> file_;
  bool ended_ = false;
};

}  // namespace

// One write-ahead log. It is thread-safe, except that two appends must not
// overlap. `file` may be null if `health` has failed.
class WalFileSystem::Log {
 public:
  Log(std::string path, std::unique_ptr<rocksdb::FSRandomRWFile> file,
      Health& health)
      : path_(std::move(path)), file_(std::move(file)), health_(health) {}

  const std::string& path() const { return path_; }
  uint64_t size() const { return size_; }

  void Append(const rocksdb::Slice& data) {
    if (!health_.status().ok()) {
      return;
    }
    health_.Record(FromFileSystem(file_->Write(size_, data, {}, nullptr)));
    size_ += data.size();
    small_appends_ = data.size() < kSmallAppendBytes ? small_appends_ + 1 : 0;
    if (small_appends_ >= kSmallAppendsBeforeZeros && size_ >= zeros_end_) {
      const std::string zeros(kZerosAheadBytes - size_ % kLogBlockBytes, '\0');
      // A disk that has no room for them may still have room for commits.
      file_->Write(size_, zeros, {}, nullptr).PermitUncheckedError();
      zeros_end_ = size_ + zeros.size();
    }
  }

  void Sync() {
    // The kernel reports a failure to only one of two syncs that overlap.
    const MutexLock lock(sync_mutex_);
    const uint64_t size = size_;
    if (size > synced_size_ && health_.status().ok()) {
      health_.Record(FromFileSystem(file_->Sync({}, nullptr)));
      synced_size_ = size;
    }
  }

 private:
  const std::string path_;
  const std::unique_ptr<rocksdb::FSRandomRWFile> file_;
  Health& health_;
  std::atomic<uint64_t> size_ = 0;
  uint64_t zeros_end_ = 0;
  size_t small_appends_ = 0;
  Mutex sync_mutex_;
  uint64_t synced_size_ ABSL_GUARDED_BY(sync_mutex_) = 0;
};

class WalFileSystem::Writer final : public rocksdb::FSWritableFile {
 public:
  explicit Writer(std::shared_ptr<Log> log) : log_(std::move(log)) {}

  using FSWritableFile::Append;
  IOStatus Append(const rocksdb::Slice& data, const IOOptions& /*options*/,
                  IODebugContext* /*debug*/) override {
    log_->Append(data);
    return IOStatus::OK();
  }
  IOStatus Sync(const IOOptions& /*options*/,
                IODebugContext* /*debug*/) override {
    log_->Sync();
    return IOStatus::OK();
  }
  IOStatus Flush(const IOOptions& /*options*/,
                 IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }
  IOStatus Close(const IOOptions& /*options*/,
                 IODebugContext* /*debug*/) override {
    return IOStatus::OK();
  }
  bool IsSyncThreadSafe() const override { return true; }
  uint64_t GetFileSize(const IOOptions& /*options*/,
                       IODebugContext* /*debug*/) override {
    return log_->size();
  }

 private:
  const std::shared_ptr<Log> log_;
};

WalFileSystem::WalFileSystem(const std::shared_ptr<rocksdb::FileSystem>& base,
                             Health& health)
    : FileSystemWrapper(base), health_(health) {}

absl::Status WalFileSystem::SyncLog() {
  if (const std::shared_ptr<Log> log = current()) {
    log->Sync();
  }
  return health_.status();
}

uint64_t WalFileSystem::log_bytes() const {
  const std::shared_ptr<Log> log = current();
  return log ? log->size() : 0;
}

IOStatus WalFileSystem::NewWritableFile(
    const std::string& path, const rocksdb::FileOptions& options,
    std::unique_ptr<rocksdb::FSWritableFile>* file, IODebugContext* debug) {
  IOStatus status = target()->NewWritableFile(path, options, file, debug);
  if (!IsLog(path)) {
    return status;
  }
  file->reset();
  std::unique_ptr<rocksdb::FSRandomRWFile> created;
  if (status.ok()) {
    status = target()->NewRandomRWFile(path, options, &created, debug);
  }
  health_.Record(SyncLog());
  health_.Record(FromFileSystem(status));
  health_.Record(Folder(target_, path).Parent().Sync());
  const MutexLock lock(mutex_);
  current_ = std::make_shared<Log>(path, std::move(created), health_);
  *file = std::make_unique<Writer>(current_);
  return IOStatus::OK();
}

IOStatus WalFileSystem::NewSequentialFile(
    const std::string& path, const rocksdb::FileOptions& options,
    std::unique_ptr<rocksdb::FSSequentialFile>* file, IODebugContext* debug) {
  IOStatus status = target()->NewSequentialFile(path, options, file, debug);
  if (status.ok() && IsLog(path)) {
    *file = std::make_unique<LogReader>(std::move(*file));
  }
  return status;
}

IOStatus WalFileSystem::GetFileSize(const std::string& path,
                                    const IOOptions& options, uint64_t* size,
                                    IODebugContext* debug) {
  if (const std::shared_ptr<Log> log = current(); log && log->path() == path) {
    *size = log->size();
    return IOStatus::OK();
  }
  return target()->GetFileSize(path, options, size, debug);
}

std::shared_ptr<WalFileSystem::Log> WalFileSystem::current() const {
  const MutexLock lock(mutex_);
  return current_;
}

}  // namespace deltaq::storage
