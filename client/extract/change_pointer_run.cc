#include "base/try.h"
#include "client/extract/row_copy.h"
#include "client/extract/run.h"
#include "client/extract/triggers.h"
#include "client/sql/dialect.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

// Reads "notes 3fa9c2d1 41..42": the installation, and its count of clearings
// before and after the run removes its notes. Any other count shows that the
// database or the server was restored, or that the notes have a second reader.
struct NotesPointer {
  static std::optional<NotesPointer> Parse(std::string_view text,
                                           const std::string& installation) {
    if (!text::Consume(text, fmt::format("notes {} ", installation))) {
      return std::nullopt;
    }
    const auto before = text::ToInteger<int64_t>(text::ConsumeDigits(text));
    text::Consume(text, "..");
    const auto after = text::ToInteger<int64_t>(text);
    return before && after ? std::optional(NotesPointer{*before, *after})
                           : std::nullopt;
  }

  std::string Format(const std::string& installation) const {
    return fmt::format("notes {} {}..{}", installation, before, after);
  }

  int64_t before = 0;
  int64_t after = 0;
};

struct Notes {
  // The first and last of each run of consecutive ids. A gap may be a note that
  // commits later, so no "up to" would do.
  sql::Parameters id_ranges;
  bool incomplete = false;
  bool truncated = false;
};

absl::StatusOr<Notes> ReadNotes(sql::Connection& database,
                                const Triggers& triggers) {
  DQ_ASSIGN(const auto rows,
            database.Query(fmt::format("SELECT id, missed FROM {} ORDER BY id",
                                       triggers.notes),
                           {}));
  Notes notes;
  for (;;) {
    DQ_ASSIGN(const bool more, rows->Next());
    if (!more) {
      return notes;
    }
    const int64_t id = text::ToInteger<int64_t>(*rows->cell(0)).value();
    notes.incomplete |= rows->cell(1).has_value();
    notes.truncated |= rows->cell(1) == kMissedTruncation;
    sql::Parameters& ranges = notes.id_ranges;
    if (!ranges.empty() && std::get<int64_t>(ranges.back()) == id - 1) {
      ranges.back() = id;
    } else {
      ranges.insert(ranges.end(), {id, id});
    }
  }
}

// Deletions come first: a deleted key and a new one may be the same once they
// are read as fields, as '7' and '007' are.
absl::Status CopyNotedRows(Run& run, sql::Connection& database,
                           const Triggers& triggers, const Relation& relation) {
  const Schema& schema = *run.source().schema;
  const bool sqlite = database.dialect().product() == sql::Product::kSqlite;
  std::vector<sql::ResultColumn> keys;
  std::vector<std::string> renamed;
  std::vector<std::string> present;
  std::vector<std::string> names;
  for (const size_t field : schema.keys()) {
    const std::string note_key = NoteKey(keys.size());
    DQ_ASSIGN(keys.emplace_back(), relation.Get(schema[field].name, schema));
    names.push_back(database.Quote(keys.back().name));
    renamed.push_back(fmt::format(
        "{}{} AS {}", note_key, sqlite ? " COLLATE BINARY" : "", names.back()));
    present.push_back(note_key + " IS NOT NULL");
  }
  const std::string noted =
      fmt::format("(SELECT DISTINCT {} FROM {} WHERE {})", ListOf(renamed, ""),
                  triggers.notes, fmt::join(present, " AND "));
  // In SQLite the first comparison finds the index, and the second tells 'a'
  // from 'A'.
  const auto same_key = [&](std::string_view row, std::string_view note) {
    std::string same =
        fmt::format("({}) = ({})", ListOf(names, row), ListOf(names, note));
    if (sqlite) {
      for (const std::string& name : names) {
        same += fmt::format(" AND +{1}{0} COLLATE BINARY = {2}{0}", name, row,
                            note);
      }
    }
    return same;
  };
  DQ_TRY(RowCopy::OfDeletions(run, keys).From(
      database,
      fmt::format("{} r WHERE NOT EXISTS (SELECT 1 FROM {} t WHERE {})", noted,
                  relation.expression, same_key("t.", "r."))));
  DQ_ASSIGN(RowCopy rows, RowCopy::OfRows(run, relation));
  return rows.From(
      database, fmt::format("{} n JOIN {} r ON {}", noted, relation.expression,
                            same_key("r.", "n.")));
}

absl::Status ClearNotes(sql::Connection& database,
                        const Installation& installation, const Notes& notes,
                        int64_t cleared) {
  DQ_ASSIGN(sql::Transaction transaction,
            sql::Transaction::Begin(database, sql::Access::kWrite));
  DQ_ASSIGN(const int64_t current,
            database.Execute(
                fmt::format("UPDATE {} SET cleared = {} WHERE cleared < {} AND "
                            "installation = {}",
                            installation.triggers.state, cleared, cleared,
                            database.Placeholder(1)),
                {std::string_view(installation.id)}));
  // Otherwise a later run has cleared these notes, or the ids are another
  // installation's.
  if (current == 1 && !notes.id_ranges.empty()) {
    DQ_TRY(database.ExecuteMany(
        fmt::format("DELETE FROM {} WHERE id BETWEEN {} AND {}",
                    installation.triggers.notes, database.Placeholder(1),
                    database.Placeholder(2)),
        2, notes.id_ranges));
  }
  return transaction.Commit();
}

}  // namespace

absl::Status RunChangePointers(Run& run) {
  const Job& job = run.job();
  DQ_ASSIGN(const auto database, OpenDatabase(job));
  DQ_ASSIGN(sql::Transaction read,
            sql::Transaction::Begin(*database, sql::Access::kConsistentRead));
  DQ_ASSIGN(const Installation installation,
            FindInstallation(*database, run.context(), run.source()));
  DQ_ASSIGN(const Notes notes, ReadNotes(*database, installation.triggers));
  DQ_ASSIGN(const Relation relation,
            Relation::Of(*database, job.table, job.query));

  const int64_t cleared = installation.cleared;
  const std::optional<NotesPointer> last =
      NotesPointer::Parse(run.pointer().value_or(""), installation.id);
  const bool idle = notes.id_ranges.empty();
  const bool in_step = last && cleared <= last->after &&
                       cleared >= (idle ? last->after : last->before);
  if (!in_step || notes.incomplete) {
    // A TRUNCATE is as deliberate as a DELETE of every row.
    run.MakeSnapshot(/*allow_mass_delete=*/notes.truncated);
  }
  DQ_TRY(run.Begin());
  if (run.snapshot()) {
    DQ_ASSIGN(RowCopy rows, RowCopy::OfRows(run, relation));
    DQ_TRY(rows.From(*database, relation.expression + " r"));
  } else if (!idle) {
    DQ_TRY(CopyNotedRows(run, *database, installation.triggers, relation));
  }
  DQ_TRY(read.Commit());

  NotesPointer next{cleared, cleared};
  if (!idle || run.snapshot()) {
    next.after = std::max(cleared, last ? last->after : 0) + 1;
  }
  DQ_TRY(run.Commit(next.Format(installation.id)));
  if (next.after > cleared) {
    const absl::Status status =
        ClearNotes(*database, installation, notes, next.after);
    if (!status.ok()) {
      run.context().options.on_notice(
          fmt::format("warning: the notes stay, and will be read again: {}",
                      MessageOf(status)));
    }
  }
  return absl::OkStatus();
}

}  // namespace deltaq::extract
