// SQLite has one writer at a time, so the ids of notes commit in their order.
// A pointer is the id and the token of the last note that was read, and a hash
// of the catalog. That note is missing after a restore, and after the triggers
// have trimmed unread notes.

#include <algorithm>

#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/extract/installation.h"
#include "client/extract/source_dialect.h"
#include "client/pipeline/polled/notes.h"
#include "deltaq/errors.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::pipeline::polled {
namespace {

constexpr int64_t kKeptNotes = 100'000;

struct RingPointer {
  // Any other text gives a pointer that no note matches.
  static RingPointer Parse(const std::string& text) {
    std::vector<std::string> words = absl::StrSplit(text, ' ');
    words.resize(3);
    return {text::ToInteger<int64_t>(words[0]).value_or(0),
            text::ToInteger<int64_t>(words[1]).value_or(0), words[2]};
  }

  int64_t id = 0;
  int64_t token = 0;
  std::string catalog;
};

class SqliteNotes final : public TableNotes {
 public:
  SqliteNotes(extract::WatchedTable watch, std::string last_column)
      : watch_(std::move(watch)), last_column_(std::move(last_column)) {}

  absl::Status Inspect(sql::Connection& database) {
    DQ_ASSIGN(auto wanted,
              extract::SqliteRingStatements(database, watch_, kKeptNotes));
    DQ_ASSIGN(auto found,
              extract::FetchColumn(
                  database,
                  "SELECT sql FROM sqlite_master WHERE name BETWEEN ?1 AND ?1 "
                  "|| '~'",
                  {std::string_view(watch_.prefix)}));
    if (!std::ranges::is_permutation(wanted, found)) {
      return absl::OkStatus();
    }
    DQ_ASSIGN(const auto note, database.Fetch(fmt::format(
                                   "SELECT 1 FROM {} LIMIT 1", watch_.prefix)));
    is_installed_ = !note.empty();
    DQ_ASSIGN(const extract::CatalogHashes hashes,
              extract::SqliteTriggers().HashCatalog(database, watch_,
                                                    watch_.table, {}));
    catalog_ = hashes.definitions;
    return absl::OkStatus();
  }

  const extract::WatchedTable& watch() const override { return watch_; }
  bool is_installed() const override { return is_installed_; }

  absl::Status Install(sql::Connection& database) const override {
    DQ_TRY(
        extract::DropObjects(database, extract::SqliteTriggers(), watch_.prefix)
            .status());
    // SQLite takes a trigger that names a missing column, and then fails every
    // write. So make sure that the table was not altered since it was listed.
    DQ_TRY(database.Run(fmt::format("SELECT {} FROM {} WHERE 0",
                                    extract::ListOf(watch_.keys, ""),
                                    watch_.table.expression)));
    DQ_ASSIGN(const auto statements,
              extract::SqliteRingStatements(database, watch_, kKeptNotes));
    for (const std::string& statement : statements) {
      DQ_TRY(database.Run(statement));
    }
    // The first pointer needs a note to point to.
    return database.Run(
        fmt::format("INSERT INTO {} DEFAULT VALUES", watch_.prefix));
  }

  std::string IsQuiet(const std::string& pointer) const override {
    const RingPointer last = RingPointer::Parse(pointer);
    return last.catalog != catalog_
               ? "0"
               : fmt::format(
                     "(SELECT id = {} AND token = {} FROM {} ORDER BY id DESC "
                     "LIMIT 1)",
                     last.id, last.token, watch_.prefix);
  }

  absl::StatusOr<UnreadNotes> Read(sql::Connection& database,
                                   const std::string& pointer,
                                   bool was_altered) const override {
    const RingPointer last = RingPointer::Parse(pointer);
    DQ_ASSIGN(const auto newest,
              database.Fetch(fmt::format(
                  "SELECT id, token, (SELECT token = {2} FROM {0} WHERE id = "
                  "{1}) AND (SELECT count(*) FROM {0} WHERE id > {1}) = id - "
                  "{1} FROM {0} ORDER BY id DESC LIMIT 1",
                  watch_.prefix, last.id, last.token)));
    UnreadNotes unread;
    if (!newest.empty()) {
      unread.pointer = fmt::format("{} {} {}", *newest[0][0],
                                   newest[0][1].value_or(""), catalog_);
    }
    if (last.catalog != catalog_) {
      unread.gap = "it was rebuilt, or its triggers are new";
    } else if (newest.empty() || newest[0][2] != "1") {
      unread.gap = fmt::format(
          "the source was restored, or notes were lost, or over {} changes "
          "came between two runs",
          kKeptNotes);
    }
    if (!unread.gap.empty()) {
      return unread;
    }
    const std::string notes =
        fmt::format("(SELECT * FROM {} WHERE id > {})", watch_.prefix, last.id);
    if (unread.pointer != pointer) {
      DQ_TRY(CheckKeys(database, notes));
      unread.notes = notes;
    }
    if (was_altered) {
      DQ_ASSIGN(const bool may_be_reset, MayBeReset(database, notes));
      unread.gap = may_be_reset ? "the schema has changed, and its last column "
                                  "may have been dropped and added again"
                                : "";
    }
    return unread;
  }

 private:
  // Returns the rows without a note, from FROM on.
  std::string UnnotedRows(const std::string& notes) const {
    return fmt::format("{} WHERE ({}) NOT IN (SELECT {} FROM {})",
                       watch_.table.expression,
                       extract::ListOf(watch_.keys, "+", " COLLATE BINARY"),
                       extract::ListOf(extract::NoteKeys(watch_), ""), notes);
  }

  absl::Status CheckKeys(sql::Connection& database,
                         const std::string& notes) const {
    const std::vector<std::string> note_keys = extract::NoteKeys(watch_);
    for (size_t i = 0; i < note_keys.size(); ++i) {
      DQ_ASSIGN(
          const auto kinds,
          extract::FetchColumn(
              database,
              fmt::format("SELECT {} FROM {} UNION SELECT * FROM (SELECT "
                          "{} FROM {} LIMIT 1)",
                          SqliteKindOf(note_keys[i]), notes,
                          SqliteKindOf(watch_.keys[i]), UnnotedRows(notes))));
      if (kinds.size() > 1 || std::ranges::count(kinds, "null") > 0) {
        return Error(Reason::kInvalidRecord,
                     fmt::format("{}, key column {}: it holds {} values",
                                 watch_.table.name, watch_.keys[i],
                                 fmt::join(kinds, " and ")));
      }
    }
    return absl::OkStatus();
  }

  // Dropping the last column and adding it again fires no trigger, and leaves
  // no trace in the catalog. But it gives all rows the same value there.
  absl::StatusOr<bool> MayBeReset(sql::Connection& database,
                                  const std::string& notes) const {
    if (std::ranges::count(watch_.keys, last_column_) > 0) {
      return false;
    }
    DQ_ASSIGN(const auto values,
              database.Fetch(fmt::format(
                  "SELECT 1 FROM (SELECT DISTINCT {} COLLATE BINARY FROM {} "
                  "LIMIT 2)",
                  last_column_, UnnotedRows(notes))));
    return values.size() == 1;
  }

  const extract::WatchedTable watch_;
  // Quoted.
  const std::string last_column_;
  bool is_installed_ = false;
  std::string catalog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableNotes>> FindSqliteNotes(
    sql::Connection& database, extract::WatchedTable watch,
    const SourceTable& table) {
  auto notes = std::make_unique<SqliteNotes>(
      std::move(watch), database.Quote(table.columns.back().name));
  DQ_TRY(notes->Inspect(database));
  return notes;
}

}  // namespace deltaq::pipeline::polled
