#include "storage/rocksdb/salvage.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "base/try.h"
#include "deltaq/errors.h"
#include "storage/rocksdb/data_folder.h"
#include "storage/rocksdb/database.h"

namespace deltaq::storage {
namespace {

constexpr std::string_view kRebuildFolder = "rocksdb.rebuild";
constexpr size_t kSalvageBatchBytes = size_t{4} << 20;

// Commits keys, as RocksDB holds them, to their source systems.
class KeySink {
 public:
  explicit KeySink(Store& store) : store_(store) {}

  absl::Status Add(std::string_view key, std::string_view value) {
    const size_t length = static_cast<unsigned char>(key.front());
    if (length == 0) {
      return absl::OkStatus();
    }
    const std::string_view system = key.substr(1, length);
    if (system != claim_.system) {
      DQ_TRY(Finish());
      DQ_ASSIGN(claim_, store_.ClaimSystem(std::string(system)));
    }
    batch_.Put(std::string(key.substr(1 + length)), std::string(value));
    bytes_ += key.size() + value.size();
    return bytes_ < kSalvageBatchBytes ? absl::OkStatus() : Finish();
  }

  absl::Status Finish() {
    absl::Status status;
    if (bytes_ > 0) {
      do {
        status = store_.Commit(claim_, batch_, Durability::kSynced).status;
      } while (ReasonOf(status) == Reason::kOverloaded);
    }
    batch_ = {};
    bytes_ = 0;
    return status;
  }

 private:
  Store& store_;
  Claim claim_;
  WriteBatch batch_;
  size_t bytes_ = 0;
};

// An iterator ends at a damaged block, so the range is then read from its other
// end as well.
absl::Status CopyRange(Database& database, Family family, const KeyRange& range,
                       KeySink& sink) {
  for (const bool forwards : {true, false}) {
    absl::Status copied;
    const rocksdb::Status read =
        database.Iterate(family, range, [&](CheckedIterator& item) {
          forwards ? item.SeekToFirst() : item.SeekToLast();
          while (item.Valid() && copied.ok()) {
            copied = sink.Add(item.key(), item.value());
            forwards ? item.Next() : item.Prev();
          }
        });
    if (read.ok() || !copied.ok()) {
      return copied;
    }
  }
  return absl::OkStatus();
}

// Starts anew at the edges of each file, so that damage in several files costs
// no more than their own keys.
absl::Status CopyFamily(Database& database, Family family, KeySink& sink) {
  std::set<std::string> edges = {std::string(kAfterAllKeys)};
  for (const KeyRange& bounds : database.TableBounds(family)) {
    edges.insert({bounds.begin, bounds.end + '\0'});
  }
  KeyRange range;
  for (const std::string& edge : edges) {
    range = {range.end, edge};
    DQ_TRY(CopyRange(database, family, range, sink));
  }
  return absl::OkStatus();
}

bool IsTable(const std::string& name) { return name.ends_with(".sst"); }

// False if the manifest has lost tables that the folder still holds. Those that
// a crash left half written come after every table that it knows, too, and then
// cost a rebuild that was not needed.
bool KnowsEveryTable(Database& database, const std::set<std::string>& names) {
  std::vector<rocksdb::LiveFileMetaData> tables;
  database.db().GetLiveFilesMetaData(&tables);
  uint64_t newest = 0;
  for (const rocksdb::LiveFileMetaData& table : tables) {
    newest = std::max(newest, table.file_number);
  }
  return std::ranges::none_of(names, [&](const std::string& name) {
    return IsTable(name) && std::strtoull(name.c_str(), nullptr, 10) > newest;
  });
}

// Rebuilding moves files about, so it works on a second set of them.
absl::StatusOr<std::unique_ptr<Database>> Rebuild(
    const Folder& damaged, const std::set<std::string>& names,
    const RocksDbOptions& options) {
  DQ_TRY(damaged.Parent().Remove(kRebuildFolder));
  const Folder rebuilt = damaged.Parent().Child(kRebuildFolder);
  DQ_TRY(rebuilt.Create());
  // An empty database, from which the families get their numbers.
  DQ_TRY(Database::Open(rebuilt, options, Database::Mode::kCreate).status());
  for (const std::string& name : names) {
    if (IsTable(name) || name.ends_with(".log")) {
      DQ_TRY(rebuilt.Remove(name));
      DQ_TRY(rebuilt.CopyFrom(damaged, name));
    }
  }
  return Database::Open(rebuilt, options, Database::Mode::kRebuild);
}

}  // namespace

absl::StatusOr<Folder> SetDamagedDatabaseAside(const Folder& folder) {
  DQ_ASSIGN(const std::set<std::string> names, folder.List());
  if (!names.contains(std::string(kSalvageFile))) {
    int number = 1;
    while (names.contains(fmt::format("damaged-{}", number))) {
      ++number;
    }
    const std::string draft = fmt::format("{}.new", kSalvageFile);
    DQ_TRY(folder.Write(draft, fmt::format("damaged-{}", number)));
    DQ_TRY(folder.Rename(draft, kSalvageFile));
  }
  DQ_ASSIGN(const std::string aside, folder.ReadSmallFile(kSalvageFile));
  if (!names.contains(aside)) {
    DQ_TRY(folder.Child(kDatabaseFolder).Create());
    DQ_TRY(folder.Rename(kDatabaseFolder, aside));
  }
  return folder.Child(aside);
}

absl::Status CopyReadableKeys(const Folder& damaged,
                              const RocksDbOptions& options, Store& store) {
  const absl::Cleanup remove_rebuild = [&] {
    damaged.Parent().Remove(kRebuildFolder).IgnoreError();
  };
  DQ_ASSIGN(const std::set<std::string> names, damaged.List());
  auto database =
      Database::Open(damaged, options, Database::Mode::kReadDamaged);
  if (!database.ok() || !KnowsEveryTable(**database, names)) {
    database = Rebuild(damaged, names, options);
  }
  DQ_TRY(database.status());
  KeySink sink(store);
  for (const Family family : kFamilies) {
    DQ_TRY(CopyFamily(**database, family, sink));
  }
  return sink.Finish();
}

}  // namespace deltaq::storage
