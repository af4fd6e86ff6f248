#include "client/definitions/trial_read.h"

#include <xxhash.h>

#include <algorithm>
#include <vector>

#include "base/try.h"
#include "files/record_reader.h"
#include "fmt/format.h"
#include "model/batch/key.h"
#include "model/rules/luw_check.h"

namespace deltaq::definitions {
namespace {

// About 100 MB. A longer file is read once for each share of this many keys.
constexpr uint64_t kKeysInMemory = 4'000'000;

struct HashedKey {
  std::pair<uint64_t, uint64_t> hash;
  // From 1.
  uint64_t record;
};

struct RepeatedKeys {
  // The records whose key an earlier record has.
  uint64_t count = 0;
  // The earliest of those records, and the first one with its key.
  uint64_t second = 0;
  uint64_t first = 0;
};

// Returns whether the records are plain rows, with no mode but blank or N.
absl::StatusOr<bool> CheckRecords(files::RecordReader& reader,
                                  const DataSource& source) {
  const Process* process = FindProcess(source.process);
  LuwCheck check({.source = source.name,
                  .process = process,
                  .whole_content = process->modes.empty()});
  bool plain_rows = true;
  DQ_TRY(reader.Locate(reader.ReadAll([&](RecordBatch& batch, const auto&) {
    for (size_t i = 0; i < batch.size(); ++i) {
      plain_rows &= batch.mode(i) == RecordMode::kAfter ||
                    batch.mode(i) == RecordMode::kNew;
    }
    return check.Add(batch).status();
  })));
  DQ_TRY(reader.Locate(check.Finish()));
  return plain_rows;
}

void CountRepeats(std::vector<HashedKey>& keys, RepeatedKeys& repeats) {
  std::ranges::sort(keys, {}, [](const HashedKey& key) {
    return std::pair(key.hash, key.record);
  });
  for (size_t i = 1; i < keys.size(); ++i) {
    if (keys[i].hash == keys[i - 1].hash &&
        (repeats.count++ == 0 || keys[i].record < repeats.second)) {
      repeats.first = keys[i - 1].record;
      repeats.second = keys[i].record;
    }
  }
}

absl::StatusOr<RepeatedKeys> FindRepeatedKeys(files::RecordReader& reader,
                                              uint64_t rows) {
  const uint64_t shares = rows / kKeysInMemory + 1;
  RepeatedKeys repeats;
  std::string key;
  for (uint64_t share = 0; share < shares; ++share) {
    std::vector<HashedKey> keys;
    DQ_TRY(reader.ReadAll([&](RecordBatch& batch, const auto& place) {
      for (size_t i = 0; i < batch.size(); ++i) {
        key.clear();
        AppendKey(batch, i, key);
        const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
        if (hash.low64 % shares == share) {
          keys.push_back(
              {{hash.high64, hash.low64}, place.records_before + i + 1});
        }
      }
      return absl::OkStatus();
    }));
    CountRepeats(keys, repeats);
  }
  return repeats;
}

absl::StatusOr<std::string> KeyOfRecord(files::RecordReader& reader,
                                        uint64_t record) {
  for (reader.Rewind();;) {
    const uint64_t earlier = reader.records();
    DQ_ASSIGN(const std::optional<RecordBatch> batch, reader.Next());
    if (!batch || record <= reader.records()) {
      return batch ? DescribeKey(*batch, record - earlier - 1) : "";
    }
  }
}

}  // namespace

absl::Status TrialRead(const Proposal& proposal, const DataSource& source,
                       files::InputFile file, const files::FileFormat& format,
                       uint64_t rows) {
  const std::string name = file.name();
  DQ_ASSIGN(files::RecordReader reader,
            files::RecordReader::Open(
                std::move(file), std::make_shared<const Schema>(source.fields),
                format));
  DQ_ASSIGN(const bool plain_rows, CheckRecords(reader, source));
  std::ranges::for_each(reader.Warnings(), proposal.warn);
  // In a file of changes, a key comes once for each image.
  if (proposal.key.empty() || !plain_rows) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const RepeatedKeys repeats, FindRepeatedKeys(reader, rows));
  if (repeats.count > 0) {
    DQ_ASSIGN(const std::string key, KeyOfRecord(reader, repeats.first));
    proposal.warn(fmt::format(
        "the key is not unique in {}: {}s {} and {} both have {}, and {} of "
        "{} rows would replace an earlier one. Add columns to --key, unless "
        "the later rows are updates",
        name, reader.line_word(), reader.LineOf(repeats.first).value_or(0),
        reader.LineOf(repeats.second).value_or(0), key, repeats.count, rows));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::definitions
