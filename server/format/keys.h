#pragma once

// Every key in the store. Numbers in keys are big-endian, so that they sort.

#include <cstdint>
#include <string>
#include <string_view>

#include "deltaq/ids.h"
#include "storage/store.h"

namespace deltaq::server {

// These ids are never reused.
enum class SourceId : uint32_t {};
enum class SubscriptionId : uint32_t {};

// A random id that names a segment, or a set of staged rows.
enum class StagingId : uint64_t {};

namespace keys {

// A key's first two bytes: its storage::Area, and what it holds.
inline constexpr std::string_view kSystem = "cS";
inline constexpr std::string_view kEpochs = "cE";
inline constexpr std::string_view kJournalStart = "cJ";
inline constexpr std::string_view kDefinitions = "cd";    // + source name
inline constexpr std::string_view kQueues = "cq";         // + source name
inline constexpr std::string_view kConfirmations = "cc";  // + source name
inline constexpr std::string_view kSubscriptions = "cs";  // + its name
inline constexpr std::string_view kPointers = "cp";       // + its name
inline constexpr std::string_view kViews = "cw";          // see ConfirmedViews
inline constexpr std::string_view kExtractors = "cx";     // + JobName
inline constexpr std::string_view kJobs = "co";           // see admin/jobs.cc
inline constexpr std::string_view kProducers = "cr";      // + producer id
inline constexpr std::string_view kUnapplied = "ca";      // + staging id
inline constexpr std::string_view kUnpublished = "cu";    // + staging id
inline constexpr std::string_view kDiscarded = "ct";      // see discards.h
inline constexpr std::string_view kStagedRows = "rt";  // + staging id + row key
inline constexpr std::string_view kMemos = "rm";       // see Memos

std::string Named(std::string_view prefix, std::string_view name);
std::string Staged(std::string_view prefix, StagingId id);

// All keys that begin with `prefix`.
storage::KeyRange Under(std::string_view prefix);

// The number in a key's last eight bytes.
uint64_t LastNumber(std::string_view key);

// What is kept by DataSource and position.
enum class Series : uint8_t {
  // stored::Entry, under the position of its last LUW.
  kEntries,
  // The stored::Segment of such an entry, for clean-up to find.
  kSegments,
  // Empty: the LUW has been reversed.
  kReversals,
};
std::string At(Series series, SourceId source, Position position);
storage::KeyRange Between(Series series, SourceId source, Position after,
                          Position through);
bool IsOfSeries(std::string_view key, Series series);
inline constexpr Position kNoEnd{UINT64_MAX - 1};

std::string Chunk(StagingId segment, uint32_t index);
storage::KeyRange Chunks(StagingId segment);

// A confirmed view's key is this, and then its DataSource's name.
std::string ConfirmedViews(SubscriptionId subscription);

// A subscription's past requests. The newest sorts first.
std::string History(SubscriptionId subscription, uint64_t number);
storage::KeyRange Histories(SubscriptionId subscription);

// A row's key is this, and then the record's key.
std::string RowPrefix(SourceId source);
bool IsRow(std::string_view key);
// REQUIRES: IsRow(key).
SourceId SourceOfRow(std::string_view key);
// The entries of the journal are numbered from 1.
std::string JournalEntry(uint64_t number);
storage::KeyRange JournalAfter(uint64_t number);

// While a snapshot or setup is staged, each row's key is followed by the number
// of its record.
void AppendRecordNumber(uint64_t record, std::string& row_key);
std::string PartialSnapshots(SourceId source);

// A named LUW's receipt lies under this, and then its name.
std::string NameBucket(int64_t begin_time);

std::string JobName(std::string_view source, std::string_view job);
std::string LedgerPrefix(SourceId source);
std::string Ledger(SourceId source, std::string_view job,
                   std::string_view entry);

// A memo's key is Memos, and then its name.
std::string MemoPrefix(SourceId source);
std::string Memos(SourceId source, std::string_view job);

}  // namespace keys
}  // namespace deltaq::server
