#include "client/extract/triggers.h"

#include <xxhash.h>

#include "base/try.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {

std::string ShortHash(std::string_view text) {
  return fmt::format("{:012x}", XXH3_64bits(text.data(), text.size()) >> 16);
}

std::string HashDesign(const std::vector<std::string>& statements,
                       std::string_view version) {
  return ShortHash(fmt::format("{}{}", fmt::join(statements, ";"), version));
}

absl::Status CreateStateTable(sql::Connection& database,
                              const TriggerStatus& status) {
  return database.Run(
      fmt::format("CREATE TABLE {} (installation text, design text DEFAULT "
                  "'{}', cleared bigint DEFAULT 0, one integer PRIMARY KEY "
                  "DEFAULT 1)",
                  status.state_table, status.design));
}

absl::StatusOr<Notes> ReadNumberedNotes(sql::Connection& database,
                                        const std::string& notes_table) {
  DQ_ASSIGN(const auto rows,
            database.Query(fmt::format("SELECT id, missed FROM {} ORDER BY id",
                                       notes_table),
                           {}));
  // A gap in the ids may be a note that commits later. So the notes are removed
  // by ranges of consecutive ids, and never up to the highest one.
  Notes notes{.removal = fmt::format("DELETE FROM {} WHERE id BETWEEN CAST({} "
                                     "AS bigint) AND CAST({} AS bigint)",
                                     notes_table, database.Placeholder(1),
                                     database.Placeholder(2)),
              .removal_width = 2};
  std::vector<std::string>& bounds = notes.removal_arguments;
  for (int64_t previous = 0;;) {
    DQ_ASSIGN(const bool more, rows->Next());
    if (!more) {
      return notes;
    }
    const std::string text(*rows->cell(0));
    const int64_t id = text::ToInteger<int64_t>(text).value();
    if (notes.any && id == previous + 1) {
      bounds.back() = text;
    } else {
      bounds.insert(bounds.end(), 2, text);
    }
    previous = id;
    notes.any = true;
    notes.incomplete |= rows->cell(1).has_value();
    notes.truncated |= rows->cell(1) == kMissedTruncation;
  }
}

absl::Status NotATable(const WatchedTable& watch) {
  return Error(
      Reason::kInvalidArgument,
      fmt::format("{} is not a table; name the table under it as watch_table",
                  watch.table.name));
}

std::string ListOf(const std::vector<std::string>& items,
                   std::string_view before, std::string_view after) {
  return fmt::format("{}{}{}", before,
                     fmt::join(items, fmt::format("{}, {}", after, before)),
                     after);
}

std::vector<std::string> NoteKeys(const WatchedTable& watch) {
  std::vector<std::string> names;
  while (names.size() < watch.keys.size()) {
    names.push_back(fmt::format("k{}", names.size() + 1));
  }
  return names;
}

std::string NoteHasKey(const WatchedTable& watch) {
  return fmt::format("{} IS NOT NULL",
                     fmt::join(NoteKeys(watch), " IS NOT NULL AND "));
}

}  // namespace deltaq::extract
