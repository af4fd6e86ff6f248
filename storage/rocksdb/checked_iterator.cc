#include "storage/rocksdb/checked_iterator.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <boost/endian/conversion.hpp>
#include <string>
#include <utility>

namespace deltaq::storage {
namespace {

// Set while a CheckedIterator is inside RocksDB on this thread. An iterator
// does all of its reading on its caller's thread.
thread_local CheckedIterator::Reads* current_reads = nullptr;

// Attributes this thread's reads to one iterator, until the end of its scope.
class ReadScope {
 public:
  explicit ReadScope(CheckedIterator::Reads& reads) { current_reads = &reads; }
  ReadScope(const ReadScope&) = delete;
  ReadScope& operator=(const ReadScope&) = delete;
  ~ReadScope() { current_reads = nullptr; }
};

void RecordReadFailure(const rocksdb::Status& status) {
  if (current_reads != nullptr && current_reads->failure.ok()) {
    current_reads->failure = status;
  }
}

// A block is followed by its compression type (1 byte) and a checksum of both
// (4 bytes).
bool BlockChecksumMatches(std::string_view block) {
  constexpr size_t kTrailerBytes = 5;
  constexpr uint32_t kCompressionTypeFactor = 0x6b9083d9;
  if (block.size() < kTrailerBytes) {
    return false;
  }
  const size_t size = block.size() - kTrailerBytes;
  const auto* trailer = reinterpret_cast<const unsigned char*>(&block[size]);
  const auto hash = static_cast<uint32_t>(XXH3_64bits(block.data(), size));
  return (hash ^ (trailer[0] * kCompressionTypeFactor)) ==
         boost::endian::load_little_u32(trailer + 1);
}

class CheckedTableFile final : public rocksdb::FSRandomAccessFileOwnerWrapper {
 public:
  CheckedTableFile(std::unique_ptr<rocksdb::FSRandomAccessFile> file,
                   std::string path)
      : FSRandomAccessFileOwnerWrapper(std::move(file)),
        path_(std::move(path)) {
    if (current_reads != nullptr) {
      current_reads->opening = this;
    }
  }

  // RocksDB closes a file at once if it cannot open the table in it.
  ~CheckedTableFile() override {
    if (current_reads != nullptr && current_reads->opening == this) {
      current_reads->opening = nullptr;
      RecordReadFailure(rocksdb::Status::Corruption(
          "cannot read the footer or the metadata of " + path_));
    }
  }

  // Once a table is open, each read by an iterator is exactly one block.
  rocksdb::IOStatus Read(uint64_t offset, size_t bytes,
                         const rocksdb::IOOptions& options,
                         rocksdb::Slice* result, char* scratch,
                         rocksdb::IODebugContext* debug) const override {
    rocksdb::IOStatus status =
        target()->Read(offset, bytes, options, result, scratch, debug);
    if (!status.ok()) {
      RecordReadFailure(status);
    } else if (current_reads != nullptr && current_reads->opening != this &&
               (result->size() != bytes ||
                !BlockChecksumMatches(result->ToStringView()))) {
      RecordReadFailure(rocksdb::Status::Corruption(fmt::format(
          "the block at offset {} of {} fails its checksum", offset, path_)));
    }
    return status;
  }

  // Where a file system cannot read ahead, RocksDB would do so itself, with
  // reads that span several blocks.
  rocksdb::IOStatus Prefetch(uint64_t offset, size_t bytes,
                             const rocksdb::IOOptions& options,
                             rocksdb::IODebugContext* debug) override {
    target()->Prefetch(offset, bytes, options, debug).PermitUncheckedError();
    return rocksdb::IOStatus::OK();
  }

 private:
  const std::string path_;
};

class ReadCheckingFileSystem final : public rocksdb::FileSystemWrapper {
 public:
  using FileSystemWrapper::FileSystemWrapper;

  const char* Name() const override { return "deltaq.ReadChecking"; }

  rocksdb::IOStatus NewRandomAccessFile(
      const std::string& path, const rocksdb::FileOptions& options,
      std::unique_ptr<rocksdb::FSRandomAccessFile>* file,
      rocksdb::IODebugContext* debug) override {
    rocksdb::IOStatus status =
        target()->NewRandomAccessFile(path, options, file, debug);
    if (status.ok()) {
      *file = std::make_unique<CheckedTableFile>(std::move(*file), path);
    } else {
      RecordReadFailure(status);
    }
    return status;
  }
};

}  // namespace

std::shared_ptr<rocksdb::FileSystem> NewReadCheckingFileSystem(
    const std::shared_ptr<rocksdb::FileSystem>& base) {
  return std::make_shared<ReadCheckingFileSystem>(base);
}

CheckedIterator::CheckedIterator(rocksdb::DB& db,
                                 rocksdb::ColumnFamilyHandle* family,
                                 KeyRange range, bool fill_cache)
    : range_(std::move(range)) {
  rocksdb::ReadOptions options;
  options.iterate_lower_bound = &begin_;
  options.iterate_upper_bound = &end_;
  options.fill_cache = fill_cache;
  // RocksDB calls this when a table is open, before it reads the table's keys.
  options.table_filter = [this](const rocksdb::TableProperties& /*table*/) {
    reads_.opening = nullptr;
    return true;
  };
  const ReadScope scope(reads_);
  iterator_.reset(db.NewIterator(options, family));
}

void CheckedIterator::SeekToFirst() {
  const ReadScope scope(reads_);
  iterator_->SeekToFirst();
}

void CheckedIterator::SeekToLast() {
  const ReadScope scope(reads_);
  iterator_->SeekToLast();
}

void CheckedIterator::Next() {
  const ReadScope scope(reads_);
  iterator_->Next();
}

void CheckedIterator::Prev() {
  const ReadScope scope(reads_);
  iterator_->Prev();
}

rocksdb::Status CheckedIterator::status() const {
  return reads_.failure.ok() ? iterator_->status() : reads_.failure;
}

}  // namespace deltaq::storage
