#include "server/format/keys.h"

#include <xxhash.h>

#include <array>
#include <boost/endian/conversion.hpp>

namespace deltaq::server::keys {
namespace {

constexpr std::array<std::string_view, 3> kSeriesPrefixes = {"le", "cg", "cv"};
constexpr std::string_view kChunks = "lc";
constexpr std::string_view kJournal = "lj";
constexpr std::string_view kHistories = "ch";
constexpr std::string_view kPartialSnapshots = "cb";
constexpr std::string_view kRows = "rs";
constexpr std::string_view kNames = "rn";
constexpr std::string_view kLedgers = "rl";

template <typename... Unsigned>
std::string Numbered(std::string_view prefix, Unsigned... numbers) {
  std::string key(prefix);
  const auto append = [&key](auto number) {
    for (size_t byte = sizeof number; byte-- > 0;) {
      key.push_back(static_cast<char>(number >> (8 * byte)));
    }
  };
  (append(numbers), ...);
  return key;
}

}  // namespace

std::string Named(std::string_view prefix, std::string_view name) {
  return std::string(prefix).append(name);
}

std::string Staged(std::string_view prefix, StagingId id) {
  return Numbered(prefix, Number(id));
}

storage::KeyRange Under(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return {std::string(prefix), end};
}

uint64_t LastNumber(std::string_view key) {
  uint64_t number = 0;
  for (const char byte : key) {
    number = number << 8 | static_cast<unsigned char>(byte);
  }
  return number;
}

std::string At(Series series, SourceId source, Position position) {
  return Numbered(kSeriesPrefixes[Number(series)], Number(source),
                  Number(position));
}

storage::KeyRange Between(Series series, SourceId source, Position after,
                          Position through) {
  return {At(series, source, Position{Number(after) + 1}),
          At(series, source, Position{Number(through) + 1})};
}

bool IsOfSeries(std::string_view key, Series series) {
  return key.starts_with(kSeriesPrefixes[Number(series)]);
}

std::string Chunk(StagingId segment, uint32_t index) {
  return Numbered(kChunks, Number(segment), index);
}

storage::KeyRange Chunks(StagingId segment) {
  return Under(Staged(kChunks, segment));
}

std::string ConfirmedViews(SubscriptionId subscription) {
  return Numbered(kViews, Number(subscription));
}

std::string History(SubscriptionId subscription, uint64_t number) {
  return Numbered(kHistories, Number(subscription), ~number);
}

storage::KeyRange Histories(SubscriptionId subscription) {
  return Under(Numbered(kHistories, Number(subscription)));
}

std::string RowPrefix(SourceId source) {
  return Numbered(kRows, Number(source));
}

bool IsRow(std::string_view key) {
  return key.starts_with(kRows) &&
         key.size() >= kRows.size() + sizeof(SourceId);
}

SourceId SourceOfRow(std::string_view key) {
  return SourceId{boost::endian::load_big_u32(
      reinterpret_cast<const unsigned char*>(key.data() + kRows.size()))};
}

std::string JournalEntry(uint64_t number) { return Numbered(kJournal, number); }

storage::KeyRange JournalAfter(uint64_t number) {
  return {JournalEntry(number + 1), Under(kJournal).end};
}

void AppendRecordNumber(uint64_t record, std::string& row_key) {
  row_key += Numbered("", record);
}

std::string PartialSnapshots(SourceId source) {
  return Numbered(kPartialSnapshots, Number(source));
}

std::string NameBucket(int64_t begin_time) {
  return Numbered(kNames, static_cast<uint64_t>(begin_time));
}

std::string JobName(std::string_view source, std::string_view job) {
  return std::string(source).append(1, '\0').append(job);
}

std::string LedgerPrefix(SourceId source) {
  return Numbered(kLedgers, Number(source));
}

std::string Ledger(SourceId source, std::string_view job,
                   std::string_view entry) {
  const XXH128_hash_t hash = XXH3_128bits(entry.data(), entry.size());
  return Numbered(LedgerPrefix(source), hash.high64, hash.low64).append(job);
}

std::string MemoPrefix(SourceId source) {
  return Numbered(kMemos, Number(source));
}

std::string Memos(SourceId source, std::string_view job) {
  return MemoPrefix(source).append(job).append(1, '\0');
}

}  // namespace deltaq::server::keys
