#include "server/upkeep/check_store.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "fmt/format.h"
#include "server/commit/catalog.h"
#include "server/format/parse.h"
#include "server/log/entries.h"
#include "server/state/first_fill.h"
#include "server/state/journal.h"
#include "server/state/staged_rows.h"

namespace deltaq::server {
namespace {

constexpr size_t kCheckPageBytes = size_t{1} << 20;

// The latest row of each key in the journal. An empty one is a deletion.
using JournalRows = std::map<std::string, std::string>;

// Does to `figures` what writing this row into the state would do.
absl::Status CountNewRow(std::string_view key, std::string_view row,
                         const std::optional<std::string>& replaced,
                         StateFigures& figures) {
  if (replaced) {
    DQ_ASSIGN(const StoredRow old_row, StoredRow::Parse(*replaced));
    figures.Remove(key, old_row);
  }
  if (!row.empty()) {
    DQ_ASSIGN(const StoredRow new_row, StoredRow::Parse(row));
    figures.Add(key, new_row);
  }
  return absl::OkStatus();
}

// A committed large LUW is in the kept figures even while some of its rows are
// still staged.
absl::Status CountStagedRows(storage::ClaimedStore& store,
                             const stored::Unapplied& luw, SourceId source,
                             StateFigures& figures) {
  const std::string prefix =
      keys::Staged(keys::kStagedRows, StagingId{luw.staging()});
  storage::KeyRange range = keys::Under(prefix + keys::RowPrefix(source));
  range.begin = std::clamp(RowsToApply(luw).begin, range.begin, range.end);
  return storage::RangeCursor(store, range, kCheckPageBytes)
      .ForEach([&](const std::string& staged_key,
                   const std::string& row) -> absl::Status {
        const std::string key = staged_key.substr(prefix.size());
        DQ_ASSIGN(const auto replaced, store.GetOne(key));
        return CountNewRow(key, row, replaced, figures);
      });
}

absl::Status CheckState(storage::ClaimedStore& store, const Source& source,
                        const JournalRows& journal,
                        const std::vector<stored::Unapplied>& unapplied) {
  // Its rows belong to a fill that is under way, and a start drops them.
  if (IsBlank(source.queue)) {
    return absl::OkStatus();
  }
  const Definition& definition = *source.definition;
  StateFigures figures;
  DQ_TRY(ForEachRow(store, definition.id, kCheckPageBytes,
                    [&](const std::string& key, const StoredRow& row) {
                      if (!journal.contains(key)) {
                        figures.Add(key, row);
                      }
                    }));
  const storage::KeyRange own = keys::Under(keys::RowPrefix(definition.id));
  for (const auto& [key, row] : std::ranges::subrange(
           journal.lower_bound(own.begin), journal.lower_bound(own.end))) {
    DQ_TRY(CountNewRow(key, row, std::nullopt, figures));
  }
  for (const stored::Unapplied& luw : unapplied) {
    DQ_TRY(CountStagedRows(store, luw, definition.id, figures));
  }
  return figures.CheckAgainst(source.queue, definition.name());
}

// Each entry names the one before it, so a missing entry breaks the chain.
absl::Status CheckQueue(storage::ClaimedStore& store, const Source& source) {
  const Definition& definition = *source.definition;
  uint64_t position = source.queue.purged_through();
  EntryCursor entries(store, definition.id, Position{position},
                      kCheckPageBytes);
  while (position != source.queue.head()) {
    DQ_ASSIGN(const auto entry, entries.Next());
    if (!entry || entry->previous() != position) {
      return Damaged(fmt::format("the queue of {} lacks the LUW after {}",
                                 definition.name(), position));
    }
    DQ_TRY(CheckRecordsReadable(store, definition, *entry));
    position = entry->luws().rbegin()->position();
  }
  return absl::OkStatus();
}

absl::Status CheckMemoCount(storage::ClaimedStore& store,
                            const Catalog& catalog,
                            const stored::Extractor& job) {
  const auto source = catalog.FindSource(job.source());
  // A salvage may leave a job whose DataSource is lost.
  if (!source.ok()) {
    return absl::OkStatus();
  }
  const std::string prefix = keys::Memos((*source)->definition->id, job.job());
  uint32_t found = 0;
  DQ_TRY(storage::RangeCursor(store, keys::Under(prefix), kCheckPageBytes)
             .ForEach([&found](const std::string&, const std::string&) {
               ++found;
               return absl::OkStatus();
             }));
  if (found == job.memos()) {
    return absl::OkStatus();
  }
  return Damaged(fmt::format("job {} of {} has {} memos, and should have {}",
                             job.job(), job.source(), found, job.memos()));
}

}  // namespace

absl::Status CheckStore(storage::ClaimedStore& store) {
  DQ_ASSIGN(const Catalog catalog, Catalog::Load(store));
  DQ_ASSIGN(const auto unapplied, ReadUnapplied(store));
  JournalRows journal_rows;
  DQ_ASSIGN(const uint64_t written_back, ReadWrittenBack(store));
  DQ_TRY(ReadJournal(store, catalog.Definitions(), written_back,
                     catalog.system.journal_head(),
                     [&journal_rows](const JournalEntry& entry) {
                       for (const auto& [key, row] : entry.rows) {
                         journal_rows[std::string(key)] = row;
                       }
                     }));
  for (const auto& [name, source] : catalog.sources) {
    DQ_TRY(CheckState(store, source, journal_rows, unapplied));
    DQ_TRY(CheckQueue(store, source));
  }
  for (const auto& [name, job] : catalog.extractors) {
    DQ_TRY(CheckMemoCount(store, catalog, job));
  }
  return absl::OkStatus();
}

}  // namespace deltaq::server
