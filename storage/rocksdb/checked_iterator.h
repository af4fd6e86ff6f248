#pragma once

// An iterator that reports every failure to read a table file.
//
// RocksDB 7.8's own iterator does not. It merges one child iterator for each
// level, and it loses a child's error in three places: when the child enters
// its next file, when it steps over a key that a range deletion in the same
// file covers, and when a range deletion makes the merge seek again. The scan
// then goes on without that level's keys, with older values in their place, and
// ends with the status OK (see facebook/rocksdb pull request 11782).
//
// So the reads are checked below RocksDB, in the file system that it is given.

#include <rocksdb/db.h>
#include <rocksdb/file_system.h>

#include <memory>
#include <string_view>

#include "storage/store.h"

namespace deltaq::storage {

// Wraps `base`, so that CheckedIterator sees the reads that it causes.
std::shared_ptr<rocksdb::FileSystem> NewReadCheckingFileSystem(
    const std::shared_ptr<rocksdb::FileSystem>& base);

// Walks one range of one column family, as of the moment of its construction.
// It stops for good at the first failure, so every item that it shows is right,
// and no item before that one was skipped. Not thread-safe.
class CheckedIterator {
 public:
  // REQUIRES: `db` reads through NewReadCheckingFileSystem, and its tables have
  // format version 5 with XXH3 checksums. `range` is not empty.
  CheckedIterator(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family,
                  KeyRange range, bool fill_cache);
  CheckedIterator(const CheckedIterator&) = delete;
  CheckedIterator& operator=(const CheckedIterator&) = delete;

  void SeekToFirst();
  void SeekToLast();
  // REQUIRES: Valid().
  void Next();
  void Prev();

  // False at the end of the range, and after a failure.
  bool Valid() const { return reads_.failure.ok() && iterator_->Valid(); }
  // REQUIRES: Valid(). The views last until the iterator moves.
  std::string_view key() const { return iterator_->key().ToStringView(); }
  std::string_view value() const { return iterator_->value().ToStringView(); }

  rocksdb::Status status() const;

  // What the file system has seen while this iterator moved.
  struct Reads {
    // The first failure.
    rocksdb::Status failure;
    // The file whose footer and metadata RocksDB is reading, if there is one.
    const rocksdb::FSRandomAccessFile* opening = nullptr;
  };

 private:
  const KeyRange range_;
  const rocksdb::Slice begin_ = range_.begin;
  const rocksdb::Slice end_ = range_.end;
  Reads reads_;
  std::unique_ptr<rocksdb::Iterator> iterator_;
};

}  // namespace deltaq::storage
