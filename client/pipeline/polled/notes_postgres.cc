// In PostgreSQL, a run removes the notes that it has read, as an extractor
// does.

#include <algorithm>

#include "base/try.h"
#include "client/extract/notes_pointer.h"
#include "client/extract/source_dialect.h"
#include "client/pipeline/polled/notes.h"
#include "fmt/format.h"

namespace deltaq::pipeline::polled {
namespace {

class PostgresNotes final : public TableNotes {
 public:
  explicit PostgresNotes(extract::WatchedTable watch)
      : found_{.dialect = &extract::PostgresTriggers(),
               .watch = std::move(watch)} {}

  absl::Status Inspect(sql::Connection& database) {
    DQ_ASSIGN(found_.status, found_.dialect->Inspect(database, found_.watch));
    if (!found_.status.enabled) {
      return absl::OkStatus();
    }
    DQ_TRY(extract::ReadState(database, found_).status());
    DQ_ASSIGN(const auto types, extract::PostgresColumnTypes(
                                    database, found_.watch.table.expression));
    std::vector<std::string> columns;
    columns.reserve(types.size());
    for (const sql::Connection::Row& column : types) {
      columns.push_back(database.Quote(*column[0]));
    }
    DQ_ASSIGN(catalog_,
              found_.dialect->HashCatalog(database, found_.watch,
                                          found_.watch.table, columns));
    return absl::OkStatus();
  }

  const extract::WatchedTable& watch() const override { return found_.watch; }

  bool is_installed() const override {
    return !found_.id.empty() &&
           std::ranges::none_of(found_.status.blind_spots,
                                &extract::BlindSpot::fixed_by_install);
  }

  absl::Status Install(sql::Connection& database) const override {
    return extract::ReplaceObjects(database, found_);
  }

  std::string IsQuiet(const std::string& pointer) const override {
    const auto last = extract::NotesPointer::Parse(pointer, found_.id);
    if (!last || !HasOurCatalog(*last) || !found_.status.blind_spots.empty()) {
      return "false";
    }
    return fmt::format(
        "(SELECT cleared = {} AND NOT EXISTS (SELECT 1 FROM {}) FROM {})",
        last->after, found_.status.notes_table, found_.status.state_table);
  }

  absl::StatusOr<UnreadNotes> Read(sql::Connection& database,
                                   const std::string& pointer,
                                   bool /*was_altered*/) const override {
    extract::Installation now = found_;
    DQ_TRY(extract::ReadState(database, now).status());
    if (now.id != found_.id) {
      return UnreadNotes{.gap = "its notes were lost"};
    }
    DQ_ASSIGN(extract::Notes notes,
              now.dialect->ReadNotes(database, now.status.notes_table,
                                     /*legacy=*/false));
    auto last = extract::NotesPointer::Parse(pointer, now.id);
    if (last) {
      // Notes that the last run has not removed may also be those of a backup
      // from just before that run.
      last->before = last->after;
    }
    UnreadNotes unread{.notes = notes.any ? now.status.notes_table : ""};
    if (!extract::NotesSuffice(now, notes, last, catalog_)) {
      unread.gap = DescribeGap(notes, last);
    }
    const extract::NotesPointer next = extract::NextPointer(
        now, last, catalog_, notes.any || !unread.gap.empty());
    unread.pointer = next.Format(now.id);
    if (next.after == next.before) {
      unread.pointer = pointer;
      return unread;
    }
    unread.clear = [now = std::move(now), notes = std::move(notes),
                    cleared = next.after](sql::Connection& other) {
      return extract::ClearNotes(other, now, notes, cleared);
    };
    return unread;
  }

 private:
  bool HasOurCatalog(const extract::NotesPointer& last) const {
    return last.catalog.definitions == catalog_.definitions &&
           last.catalog.partitions == catalog_.partitions;
  }

  std::string DescribeGap(
      const extract::Notes& notes,
      const std::optional<extract::NotesPointer>& last) const {
    if (!last) {
      return "its triggers are new";
    }
    if (notes.truncated) {
      return "it was truncated";
    }
    if (!found_.status.blind_spots.empty()) {
      return found_.status.blind_spots[0].description;
    }
    return notes.incomplete || !HasOurCatalog(*last)
               ? "it was altered"
               : "the last run was cut short, or the source or the server was "
                 "restored";
  }

  extract::Installation found_;
  extract::CatalogHashes catalog_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<TableNotes>> FindPostgresNotes(
    sql::Connection& database, extract::WatchedTable watch) {
  auto notes = std::make_unique<PostgresNotes>(std::move(watch));
  DQ_TRY(notes->Inspect(database));
  return notes;
}

}  // namespace deltaq::pipeline::polled
