#include "client/pipeline/copy_numbers.h"

#include <xxhash.h>

#include <algorithm>

#include "base/try.h"
#include "client/sql/drivers.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline {
namespace {

// About 4 MB for each table without a key that a LUW has this many rows of.
constexpr size_t kMostCountsInMemory = 100'000;
constexpr size_t kHashesInOneQuery = 500;

// The hash is a stored key, so this function must not change.
absl::uint128 HashOfRow(const RecordBatch& records, size_t record,
                        size_t columns, std::string& buffer) {
  buffer.clear();
  for (size_t i = 0; i < columns; ++i) {
    const Value value = records.value(record, i);
    FormatValue(records.schema()[i].type, value, buffer);
    // No value's text has a NUL.
    buffer += '\0';
    buffer += IsNull(value) ? 'n' : 'v';
  }
  const XXH128_hash_t hash = XXH3_128bits(buffer.data(), buffer.size());
  return absl::MakeUint128(hash.high64, hash.low64);
}

std::string HashAsText(absl::uint128 hash) {
  return fmt::format("{:016x}{:016x}", absl::Uint128High64(hash),
                     absl::Uint128Low64(hash));
}

// A search for the highest copy number of one row.
struct CountSearch {
  bool is_done() const { return absent == present + 1; }
  int64_t NextGuess() const {
    return absent == 0 ? std::max<int64_t>(1, 2 * present)
                       : present + (absent - present) / 2;
  }

  absl::uint128 hash;
  // The highest number that is known to exist, and the lowest that is known not
  // to. Each is 0 while there is none.
  int64_t present = 0;
  int64_t absent = 0;
};

}  // namespace

CopyNumbers::CopyNumbers(const Producer& producer, const Table& table,
                         bool starts_empty)
    : producer_(producer), table_(table), starts_empty_(starts_empty) {}

absl::StatusOr<RecordBatch> CopyNumbers::Number(const RecordBatch& records) {
  const size_t columns = table_.memo.columns_size();
  std::vector<Hash> hashes;
  std::string buffer;
  for (size_t record = 0; record < records.size(); ++record) {
    hashes.push_back(HashOfRow(records, record, columns, buffer));
  }
  DQ_TRY(FindCounts(hashes));

  RecordBatch numbered(table_.schema);
  std::vector<Value> values(table_.schema->size());
  for (size_t record = 0; record < records.size(); ++record) {
    int64_t& count = counts_.at(hashes[record]);
    const bool deletes = records.mode(record) == RecordMode::kDelete;
    if (deletes && count == 0) {
      return RecordError(Reason::kMismatch, {table_.memo.source(), record + 1},
                         "the source deleted a row that was never queued");
    }
    for (size_t i = 0; i < columns; ++i) {
      values[i] = deletes ? Value() : records.value(record, i);
    }
    buffer = HashAsText(hashes[record]);
    values[columns] = std::string_view(buffer);
    values[columns + 1] = Int128{deletes ? count-- : ++count};
    numbered.Add(records.mode(record), values);
  }
  if (counts_.size() > kMostCountsInMemory) {
    DQ_TRY(Spill());
  }
  return numbered;
}

absl::Status CopyNumbers::FindCounts(const std::vector<Hash>& hashes) {
  std::vector<Hash> unknown = hashes;
  std::ranges::sort(unknown, std::less());
  unknown.erase(std::unique(unknown.begin(), unknown.end()), unknown.end());
  const auto is_known = [&](Hash hash) { return counts_.contains(hash); };
  std::erase_if(unknown, is_known);
  if (spilled_) {
    DQ_TRY(FindSpilledCounts(unknown));
    std::erase_if(unknown, is_known);
  }
  if (!starts_empty_) {
    return AskServerForCounts(unknown);
  }
  for (const Hash hash : unknown) {
    counts_[hash] = 0;
  }
  return absl::OkStatus();
}

absl::Status CopyNumbers::FindSpilledCounts(const std::vector<Hash>& hashes) {
  for (size_t first = 0; first < hashes.size(); first += kHashesInOneQuery) {
    std::map<std::string, Hash> by_text;
    for (size_t i = first;
         i < std::min(hashes.size(), first + kHashesInOneQuery); ++i) {
      by_text.emplace(HashAsText(hashes[i]), hashes[i]);
    }
    sql::Parameters texts;
    for (const auto& [text, hash] : by_text) {
      texts.emplace_back(std::string_view(text));
    }
    DQ_ASSIGN(
        const auto rows,
        spilled_->Fetch(
            fmt::format("SELECT hash, count FROM counts WHERE hash IN ({})",
                        fmt::join(std::string(texts.size(), '?'), ",")),
            texts));
    for (const sql::Connection::Row& row : rows) {
      counts_[by_text.at(*row[0])] = *text::ToInteger<int64_t>(*row[1]);
    }
  }
  return absl::OkStatus();
}

absl::Status CopyNumbers::AskServerForCounts(const std::vector<Hash>& hashes) {
  std::vector<CountSearch> searches;
  searches.reserve(hashes.size());
  for (const Hash hash : hashes) {
    searches.push_back({hash});
  }
  const size_t columns = table_.memo.columns_size();
  std::vector<Value> key(table_.schema->size());
  while (!searches.empty()) {
    RecordBatch keys(table_.schema);
    for (const CountSearch& search : searches) {
      const std::string hash = HashAsText(search.hash);
      key[columns] = std::string_view(hash);
      key[columns + 1] = Int128{search.NextGuess()};
      keys.Add(RecordMode::kAfter, key);
    }
    DQ_ASSIGN(const std::vector<bool> found,
              producer_.FindKeys(table_.memo.source(), keys));
    for (size_t i = 0; i < searches.size(); ++i) {
      CountSearch& search = searches[i];
      (found[i] ? search.present : search.absent) = search.NextGuess();
      if (search.is_done()) {
        counts_[search.hash] = search.present;
      }
    }
    std::erase_if(searches, std::mem_fn(&CountSearch::is_done));
  }
  return absl::OkStatus();
}

absl::Status CopyNumbers::Spill() {
  if (!spilled_) {
    DQ_ASSIGN(spilled_, sql::OpenSqlite({}, /*create=*/true));
    DQ_TRY(
        spilled_->Run("CREATE TABLE counts (hash TEXT PRIMARY KEY, count "
                      "INTEGER) WITHOUT ROWID"));
    DQ_TRY(spilled_->Begin(sql::Access::kWrite));
  }
  // In their order, the rows visit each page of the table once.
  std::vector<std::pair<Hash, int64_t>> sorted(counts_.begin(), counts_.end());
  std::ranges::sort(sorted, std::less());
  std::vector<std::string> texts;
  texts.reserve(sorted.size());
  sql::Parameters parameters;
  for (const auto& [hash, count] : sorted) {
    parameters.emplace_back(
        std::string_view(texts.emplace_back(HashAsText(hash))));
    parameters.emplace_back(count);
  }
  counts_.clear();
  return spilled_->ExecuteMany("INSERT OR REPLACE INTO counts VALUES (?, ?)", 2,
                               parameters);
}

}  // namespace deltaq::pipeline
