#include "storage/rocksdb/tuning.h"

#include <rocksdb/cache.h>
#include <rocksdb/filter_policy.h>
#include <rocksdb/table.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <utility>

#include "storage/rocksdb/commit_count.h"

namespace deltaq::storage {
namespace {

// Passes on RocksDB's errors, and drops its running commentary.
class ErrorLogger final : public rocksdb::Logger {
 public:
  explicit ErrorLogger(std::function<void(std::string_view)> warn)
      : Logger(rocksdb::ERROR_LEVEL), warn_(std::move(warn)) {}

  void Logv(const char* /*format*/, va_list /*values*/) override {}
  __attribute__((format(printf, 3, 0))) void Logv(rocksdb::InfoLogLevel level,
                                                  const char* format,
                                                  va_list values) override {
    if (warn_ &&
        (level == rocksdb::ERROR_LEVEL || level == rocksdb::FATAL_LEVEL)) {
      std::array<char, 1024> line{};
      std::vsnprintf(line.data(), line.size(), format, values);
      warn_(std::string("RocksDB: ") + line.data());
    }
  }

 private:
  const std::function<void(std::string_view)> warn_;
};

// Indexes and filters are read in small parts through the cache, so that memory
// does not grow with the data.
rocksdb::BlockBasedTableOptions CachedTables(const RocksDbOptions& options) {
  rocksdb::BlockBasedTableOptions tables;
  tables.block_cache =
      rocksdb::NewLRUCache(options.memory_bytes * 3 / 8, /*num_shard_bits=*/3);
  tables.cache_index_and_filter_blocks = true;
  tables.index_type = rocksdb::BlockBasedTableOptions::kTwoLevelIndexSearch;
  tables.partition_filters = true;
  tables.enable_index_compression = false;
  // Debian's build computes CRC-32C in software.
  tables.checksum = rocksdb::kXXH3;
  // CheckedIterator computes the checksums of this version.
  tables.format_version = 5;
  return tables;
}

rocksdb::ColumnFamilyOptions Levelled(
    uint64_t buffer_bytes, const rocksdb::BlockBasedTableOptions& tables) {
  rocksdb::ColumnFamilyOptions family;
  family.table_factory.reset(rocksdb::NewBlockBasedTableFactory(tables));
  family.write_buffer_size = buffer_bytes;
  family.max_write_buffer_number = 2;
  family.compression = rocksdb::kNoCompression;
  family.level_compaction_dynamic_level_bytes = true;
  family.max_bytes_for_level_base = buffer_bytes * 4;
  family.target_file_size_base = kTableFileBytes;
  family.max_compaction_bytes = kTableFileBytes * 8;
  family.ttl = 0;
  // Writes run at full speed or are stopped. RocksDB's slow lane in between
  // would starve a writer that refuses to sleep in it.
  family.level0_slowdown_writes_trigger = 36;
  family.level0_stop_writes_trigger = 36;
  family.soft_pending_compaction_bytes_limit = 0;
  return family;
}

// Values come compressed and are only scanned. While one DataSource is written,
// files do not overlap and sink through the levels without being rewritten.
rocksdb::ColumnFamilyOptions TuneLog(uint64_t memory_bytes,
                                     rocksdb::BlockBasedTableOptions tables) {
  tables.block_size = size_t{32} << 10;
  rocksdb::ColumnFamilyOptions family = Levelled(memory_bytes / 8, tables);
  family.level0_file_num_compaction_trigger = 8;
  return family;
}

rocksdb::ColumnFamilyOptions TuneRows(uint64_t memory_bytes,
                                      rocksdb::BlockBasedTableOptions tables) {
  tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  tables.block_restart_interval = 4;
  rocksdb::ColumnFamilyOptions family = Levelled(memory_bytes * 3 / 16, tables);
  family.memtable_whole_key_filtering = true;
  family.memtable_prefix_bloom_size_ratio = 0.02;
  // The last level has nine tenths of the keys, and most reads find theirs.
  family.optimize_filters_for_hits = true;
  return family;
}

rocksdb::ColumnFamilyOptions TuneCatalog(
    uint64_t memory_bytes, rocksdb::BlockBasedTableOptions tables) {
  tables.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  rocksdb::ColumnFamilyOptions family = Levelled(memory_bytes / 32, tables);
  family.merge_operator = NewCommitCountOperator();
  return family;
}

}  // namespace

rocksdb::DBOptions TuneDatabase(const RocksDbOptions& options) {
  rocksdb::DBOptions database;
  // The default stops at a damaged record and reports success.
  database.wal_recovery_mode =
      rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  // All families flush together. One commit count then vouches for all three,
  // and no log outlives a flush, which bounds the time of a restart.
  database.atomic_flush = true;
  database.max_total_wal_size = std::min(
      options.memory_bytes / 2, options.max_bytes.value_or(UINT64_MAX) / 8 + 1);
  database.max_manifest_file_size = database.max_total_wal_size / 16;
  // The store recovers from an error by opening the database anew.
  database.max_bgerror_resume_count = 0;

  // Writes come one at a time.
  database.allow_concurrent_memtable_write = false;
  database.max_background_flushes = 1;
  database.max_background_compactions = 2;
  // Keeps a commit's sync from queueing behind a whole table file.
  database.bytes_per_sync = size_t{1} << 20;
  database.compaction_readahead_size = size_t{1} << 20;
  database.allow_fallocate = false;
  // Leaves half of the usual 1,024 descriptors to connections.
  database.max_open_files = 512;

  database.stats_dump_period_sec = 0;
  database.stats_persist_period_sec = 0;
  database.info_log_level = rocksdb::ERROR_LEVEL;
  database.info_log = std::make_shared<ErrorLogger>(options.warn);
  return database;
}

std::vector<rocksdb::ColumnFamilyDescriptor> TuneFamilies(
    const RocksDbOptions& options) {
  const rocksdb::BlockBasedTableOptions tables = CachedTables(options);
  return {
      {rocksdb::kDefaultColumnFamilyName,
       TuneLog(options.memory_bytes, tables)},
      {"rows", TuneRows(options.memory_bytes, tables)},
      {"catalog", TuneCatalog(options.memory_bytes, tables)},
  };
}

}  // namespace deltaq::storage
