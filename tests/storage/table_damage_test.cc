// Damage in a store whose level consists of many table files, which is where
// RocksDB's own iterator loses errors.

#include <fmt/format.h>

#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/database.h"
#include "tests/storage/commit_script.h"
#include "tests/storage/simulated_disk.h"

namespace deltaq::storage {
namespace {

// More than RocksDB opens at the start, so that scans open some of them.
constexpr int kFiles = 20;
constexpr int kRowsPerFile = 24;

std::string RowKey(int number) { return fmt::format("r{:04}", number); }

// Three layers of rows. The bottom level has an old value for every key, a
// level above it has the present values in kFiles files, and the top has range
// deletions, one of which covers keys of its own file.
class TableDamage : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(
        RocksDbStore::Open(whole.options()).value()->ClaimSystem("erp").ok());
    const auto database = OpenDatabase(whole);
    rocksdb::DB& db = database->db();
    rocksdb::ColumnFamilyHandle* family = database->handle(kRowsFamily);
    const auto put = [&](int first, int count, char fill) {
      for (int row = first; row < first + count; ++row) {
        const std::string& value = rows[RowKey(row)] = std::string(500, fill);
        ASSERT_TRUE(db.Put({}, family, kPrefix + RowKey(row), value).ok());
      }
    };
    const auto erase = [&](int first, int end) {
      rows.erase(rows.find(RowKey(first)), rows.find(RowKey(end)));
      ASSERT_TRUE(db.DeleteRange({}, family, kPrefix + RowKey(first),
                                 kPrefix + RowKey(end))
                      .ok());
    };

    put(0, kFiles * kRowsPerFile, 'o');
    FlushToLevel(db, family, 6);
    for (int file = 0; file < kFiles; ++file) {
      put(file * kRowsPerFile, kRowsPerFile, 'n');
      FlushToLevel(db, family, 5);
    }
    put(200, 60, 't');
    // The snapshot makes the flush keep the keys that the deletion covers.
    const rocksdb::ManagedSnapshot snapshot(&db);
    erase(218, 238);
    ASSERT_TRUE(db.Flush({}, family).ok());
    for (int first = 300; first < 400; first += 10) {
      put(first + 2, 1, 't');
    }
    ASSERT_TRUE(db.Flush({}, family).ok());
    for (int first = 300; first < 400; first += 10) {
      erase(first + 1, first + 9);
    }
    ASSERT_TRUE(db.Flush({}, family).ok());

    rocksdb::ColumnFamilyMetaData levels;
    db.GetColumnFamilyMetaData(family, &levels);
    ASSERT_EQ(levels.levels[5].files.size(), size_t{kFiles});
    tables = std::move(levels.levels);
  }

  static std::unique_ptr<Database> OpenDatabase(const SimulatedDisk& disk) {
    RocksDbOptions options = disk.options();
    options.memory_bytes = 16 << 20;
    return Database::Open(DataFolder(options).Child(kDatabaseFolder), options,
                          Database::Mode::kWriteWithoutCompaction)
        .value();
  }

  static void FlushToLevel(rocksdb::DB& db, rocksdb::ColumnFamilyHandle* family,
                           int level) {
    ASSERT_TRUE(db.Flush({}, family).ok());
    rocksdb::ColumnFamilyMetaData levels;
    db.GetColumnFamilyMetaData(family, &levels);
    rocksdb::CompactionOptions options;
    options.compression = rocksdb::kNoCompression;
    ASSERT_TRUE(db.CompactFiles(options, family,
                                {levels.levels[0].files.at(0).name}, level)
                    .ok());
  }

  SimulatedDisk Flipped(const rocksdb::SstFileMetaData& table,
                        size_t offset) const {
    SimulatedDisk disk = whole.AfterPowerCut();
    const Folder folder = DataFolder(disk.options()).Child(kDatabaseFolder);
    std::string bytes = folder.ReadSmallFile(table.relative_filename).value();
    bytes.at(offset) ^= 1;
    EXPECT_TRUE(folder.Write(table.relative_filename, bytes).ok());
    return disk;
  }

  absl::StatusOr<Items> ScanAll(const SimulatedDisk& disk) const {
    DQ_ASSIGN(const auto store, RocksDbStore::OpenForReading(disk.options()));
    return ReadAll(*store, store->ClaimSystem("erp").value());
  }

  absl::StatusOr<Items> GetAll(const SimulatedDisk& disk) const {
    DQ_ASSIGN(const auto store, RocksDbStore::OpenForReading(disk.options()));
    std::vector<std::string> keys(kFiles * kRowsPerFile);
    std::ranges::generate(keys, [row = 0]() mutable { return RowKey(row++); });
    DQ_ASSIGN(const auto values,
              store->Get(*store->ClaimSystem("erp"), keys, SIZE_MAX));
    Items items;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (values[i]) {
        items[keys[i]] = *values[i];
      }
    }
    return items;
  }

  bool IsExactOrDamaged(const absl::StatusOr<Items>& items) const {
    return items.ok() ? *items == rows
                      : ReasonOf(items.status()) == Reason::kDamaged;
  }

  inline static const std::string kPrefix = SystemPrefix("erp");
  const SimulatedDisk whole;
  Items rows;
  std::vector<rocksdb::LevelMetaData> tables;
};

TEST_F(TableDamage, AtTheStartOfAnyFileOfALevelFailsTheScan) {
  ASSERT_TRUE(ScanAll(whole).value() == rows);
  for (const rocksdb::SstFileMetaData& table : tables[5].files) {
    EXPECT_EQ(ReasonOf(ScanAll(Flipped(table, 10)).status()), Reason::kDamaged)
        << table.name;
  }
}

TEST_F(TableDamage, InAnyBlockOrFooterGivesTheExactRowsOrAnError) {
  ASSERT_TRUE(GetAll(whole).value() == rows);
  for (const rocksdb::LevelMetaData& level : {tables[0], tables[5]}) {
    for (const rocksdb::SstFileMetaData& table : level.files) {
      // From the end, where the blocks are small, in steps that grow.
      for (size_t back = 1; back <= table.size;
           back += back < 1200 ? 200 : 4000) {
        const SimulatedDisk disk = Flipped(table, table.size - back);
        EXPECT_TRUE(IsExactOrDamaged(ScanAll(disk))) << table.name << back;
        EXPECT_TRUE(IsExactOrDamaged(GetAll(disk))) << table.name << back;
      }
    }
  }
}

TEST_F(TableDamage, ThatAFileVanishesFromARunningStoreFailsTheScan) {
  int failures = 0;
  for (const rocksdb::SstFileMetaData& table : tables[5].files) {
    const SimulatedDisk disk = whole.AfterPowerCut();
    const auto store = RocksDbStore::OpenForReading(disk.options()).value();
    const Folder folder = DataFolder(disk.options()).Child(kDatabaseFolder);
    ASSERT_TRUE(folder.Remove(table.relative_filename).ok());
    // A file that is open already can still be read.
    const auto items = ReadAll(*store, store->ClaimSystem("erp").value());
    EXPECT_TRUE(IsExactOrDamaged(items)) << table.name;
    failures += items.ok() ? 0 : 1;
  }
  EXPECT_GT(failures, 0);
}

TEST_F(TableDamage, IsNeverCompactedAway) {
  const SimulatedDisk disk = Flipped(tables[5].files[3], 10);
  {
    const auto database = OpenDatabase(disk);
    EXPECT_TRUE(
        database->db()
            .CompactRange({}, database->handle(kRowsFamily), nullptr, nullptr)
            .IsCorruption());
  }
  EXPECT_EQ(ReasonOf(ScanAll(disk).status()), Reason::kDamaged);
}

TEST_F(TableDamage, MakesASalvageLoseRowsButNeverBringOldOnesBack) {
  // Range deletions lie over the later file.
  for (const auto& [file, offset] : {std::pair(3, 10),
                                     {3, 6000},
                                     {3, 11'000},
                                     {14, 10},
                                     {14, 6000},
                                     {14, 11'000}}) {
    const SimulatedDisk disk = Flipped(tables[5].files[file], offset);
    ASSERT_TRUE(RocksDbStore::Salvage(disk.options(), [](Store& /*store*/) {
                  return absl::OkStatus();
                }).ok());
    const Items left = ScanAll(disk).value();
    EXPECT_GE(left.size(), rows.size() - kRowsPerFile);
    EXPECT_TRUE(std::ranges::includes(rows, left)) << file << " " << offset;
  }
}

}  // namespace
}  // namespace deltaq::storage
