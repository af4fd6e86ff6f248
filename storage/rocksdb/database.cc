#include "storage/rocksdb/database.h"

#include <rocksdb/listener.h>
#include <rocksdb/snapshot.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <numeric>
#include <thread>

#include "base/try.h"
#include "storage/rocksdb/tuning.h"

namespace deltaq::storage {
namespace {

// Each key of a MultiGet holds its block in the cache until the call is over.
constexpr size_t kKeysPerMultiGet = 256;
constexpr size_t kMaxReaders = 4;

class FailureListener final : public rocksdb::EventListener {
 public:
  explicit FailureListener(Health& health) : health_(health) {}

  void OnBackgroundError(rocksdb::BackgroundErrorReason /*reason*/,
                         rocksdb::Status* error) override {
    health_.Record(error->IsCorruption() ? FromDatabase(*error)
                                         : FromFileSystem(*error));
  }
  // RocksDB's own recovery can report success while writes still fail.
  void OnErrorRecoveryBegin(rocksdb::BackgroundErrorReason /*reason*/,
                            rocksdb::Status /*error*/, bool* recover) override {
    *recover = false;
  }

 private:
  Health& health_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Database>> Database::Open(
    const Folder& folder, const RocksDbOptions& options, Mode mode) {
  auto database = std::make_unique<Database>(folder);
  const bool damaged = mode == Mode::kReadDamaged || mode == Mode::kRebuild;
  database->compacts_ = mode != Mode::kWriteWithoutCompaction && !damaged;

  rocksdb::DBOptions tuned = TuneDatabase(options);
  tuned.env = database->env_.get();
  tuned.listeners = {std::make_shared<FailureListener>(database->health_)};
  tuned.create_if_missing = mode == Mode::kCreate;
  // A rebuild loses each family that has no table file.
  tuned.create_missing_column_families =
      mode == Mode::kCreate || mode == Mode::kRebuild;
  if (damaged) {
    tuned.wal_recovery_mode = rocksdb::WALRecoveryMode::kPointInTimeRecovery;
  }
  std::vector families = TuneFamilies(options);
  for (rocksdb::ColumnFamilyDescriptor& family : families) {
    family.options.disable_auto_compactions = !database->compacts_;
    family.options.force_consistency_checks = !damaged;
  }

  if (mode == Mode::kRebuild) {
    DQ_TRY(FromDatabase(rocksdb::RepairDB(folder.path(), tuned, families)));
  }
  rocksdb::DB* db = nullptr;
  DQ_TRY(FromDatabase(
      mode == Mode::kReadDamaged || mode == Mode::kRead
          ? rocksdb::DB::OpenForReadOnly(tuned, folder.path(), families,
                                         &database->handles_, &db)
          : rocksdb::DB::Open(tuned, folder.path(), families,
                              &database->handles_, &db)));
  database->db_.reset(db);
  DQ_TRY(database->health_.status());
  return database;
}

Database::Database(const Folder& folder)
    : wal_(std::make_shared<WalFileSystem>(
          NewReadCheckingFileSystem(folder.file_system()), health_)),
      env_(rocksdb::NewCompositeEnv(wal_)) {}

Database::~Database() {
  if (db_) {
    for (rocksdb::ColumnFamilyHandle* handle : handles_) {
      db_->DestroyColumnFamilyHandle(handle).PermitUncheckedError();
    }
  }
}

absl::StatusOr<std::vector<std::string>> Database::ListSystems() {
  std::vector<std::string> systems;
  DQ_TRY(FromDatabase(Iterate(
      kCatalogFamily, {std::string(kSystemKeys), std::string(kCommitCountKey)},
      [&](CheckedIterator& item) {
        for (item.SeekToFirst(); item.Valid(); item.Next()) {
          systems.emplace_back(item.key().substr(kSystemKeys.size()));
        }
      })));
  return systems;
}

absl::StatusOr<std::vector<std::optional<std::string>>> Database::Get(
    std::string_view prefix, std::span<const std::string> keys,
    size_t max_bytes) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::is_sorted(keys.begin(), keys.end())) {
    std::sort(order.begin(), order.end(),
              [&](size_t a, size_t b) { return keys[a] < keys[b]; });
  }
  rocksdb::ManagedSnapshot snapshot(db_.get());
  rocksdb::ReadOptions options;
  options.snapshot = snapshot.snapshot();
  options.value_size_soft_limit = max_bytes;
  std::atomic<size_t> bytes = 0;

  // The writer waits for these reads, and would leave the other cores idle.
  static const size_t kReaders =
      std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMaxReaders);
  const size_t readers =
      std::clamp<size_t>(keys.size() / kKeysPerMultiGet, 1, kReaders);
  std::vector<std::optional<std::string>> values(keys.size());
  const auto read_share = [&](size_t reader) {
    const std::span share(order.data() + order.size() * reader / readers,
                          order.data() + order.size() * (reader + 1) / readers);
    return GetInOrder(options, prefix, keys, share, values, bytes);
  };
  std::vector<std::future<absl::Status>> others;
  for (size_t reader = 1; reader < readers; ++reader) {
    others.push_back(std::async(std::launch::async, read_share, reader));
  }
  absl::Status status = read_share(0);
  for (std::future<absl::Status>& other : others) {
    status.Update(other.get());
  }
  DQ_TRY(status);
  return values;
}

absl::Status Database::GetInOrder(rocksdb::ReadOptions options,
                                  std::string_view prefix,
                                  std::span<const std::string> keys,
                                  std::span<const size_t> order,
                                  std::span<std::optional<std::string>> values,
                                  std::atomic<size_t>& bytes) {
  const size_t room = std::min(order.size(), kKeysPerMultiGet);
  std::vector<std::string> stored_keys(room);
  std::vector<rocksdb::Slice> slices(room);
  std::vector<rocksdb::PinnableSlice> found(room);
  std::vector<rocksdb::Status> statuses(room);
  for (std::span rest = order; !rest.empty();) {
    const Family family = FamilyOf(keys[rest[0]]);
    size_t count = 0;
    for (; count < std::min(room, rest.size()) &&
           FamilyOf(keys[rest[count]]) == family;
         ++count) {
      slices[count] =
          stored_keys[count].assign(prefix).append(keys[rest[count]]);
    }
    options.fill_cache = family != kLogFamily;
    db_->MultiGet(options, handles_[family], count, slices.data(), found.data(),
                  statuses.data(), /*sorted_input=*/true);
    size_t found_bytes = 0;
    for (size_t i = 0; i < count; ++i) {
      // MultiGet gives up on the keys that follow its limit.
      if (statuses[i].IsAborted()) {
        return TooMuchAtOnce();
      }
      found_bytes += found[i].size();
    }
    bytes += found_bytes;
    if (bytes > options.value_size_soft_limit) {
      return TooMuchAtOnce();
    }
    for (size_t i = 0; i < count; ++i) {
      if (!statuses[i].IsNotFound()) {
        DQ_TRY(FromDatabase(statuses[i]));
        values[rest[i]].emplace(found[i].ToStringView());
      }
      found[i].Reset();
    }
    rest = rest.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<Page> Database::Scan(std::string_view prefix,
                                    const KeyRange& range, size_t max_bytes) {
  Page page;
  const KeyRange stored{std::string(prefix) + range.begin,
                        std::string(prefix) + range.end};
  DQ_TRY(FromDatabase(
      Iterate(FamilyOf(range.begin), stored, [&](CheckedIterator& item) {
        size_t bytes = 0;
        for (item.SeekToFirst(); item.Valid(); item.Next()) {
          const auto& [key, value] = page.items.emplace_back(
              item.key().substr(prefix.size()), item.value());
          bytes += key.size() + value.size();
          if (bytes >= max_bytes) {
            // Looking ahead would read a block that the next page reads again.
            page.more = true;
            return;
          }
        }
      })));
  return page;
}

rocksdb::Status Database::Iterate(
    Family family, const KeyRange& range,
    const std::function<void(CheckedIterator&)>& visit) {
  if (range.begin >= range.end) {
    return rocksdb::Status::OK();
  }
  // The other families are scanned once, and would only push rows out of the
  // cache.
  CheckedIterator iterator(*db_, handles_[family], range,
                           /*fill_cache=*/family == kCatalogFamily);
  visit(iterator);
  return iterator.status();
}

absl::StatusOr<CommitCount> Database::ReadCommitCount() {
  std::string bytes;
  const rocksdb::Status status =
      db_->Get({}, handles_[kCatalogFamily], kCommitCountKey, &bytes);
  if (!status.IsNotFound()) {
    DQ_TRY(FromDatabase(status));
  }
  return CommitCount::Parse(bytes);
}

std::vector<KeyRange> Database::TableBounds(Family family) {
  rocksdb::ColumnFamilyMetaData description;
  db_->GetColumnFamilyMetaData(handles_[family], &description);
  std::vector<KeyRange> bounds;
  for (const rocksdb::LevelMetaData& level : description.levels) {
    for (const rocksdb::SstFileMetaData& file : level.files) {
      bounds.push_back({file.smallestkey, file.largestkey});
    }
  }
  return bounds;
}

void Database::BeginFlush() {
  rocksdb::FlushOptions options;
  options.wait = false;
  options.allow_write_stall = true;
  if (health_.status().ok()) {
    health_.Record(FromFileSystem(db_->Flush(options, handles_)));
  }
}

void Database::AwaitFlush() {
  // The catalog is part of every flush, and DB::Flush cannot wait for one
  // without beginning another.
  const auto count = [&](const std::string& property) {
    uint64_t value = 0;
    db_->GetIntProperty(handles_[kCatalogFamily], property, &value);
    return value;
  };
  const std::string& waiting = rocksdb::DB::Properties::kNumImmutableMemTable;
  const std::string& oldest = rocksdb::DB::Properties::kMinLogNumberToKeep;
  const uint64_t log = count(oldest);
  while (count(waiting) > 0 && count(oldest) == log && health_.status().ok()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void Database::AllowCompaction(bool allow) {
  if (std::exchange(compacts_, allow) == allow) {
    return;
  }
  for (rocksdb::ColumnFamilyHandle* handle : handles_) {
    health_.Record(FromFileSystem(db_->SetOptions(
        handle, {{"disable_auto_compactions", allow ? "false" : "true"}})));
  }
}

}  // namespace deltaq::storage
