#include "absl/strings/str_split.h"
#include "base/try.h"
#include "client/extract/installation.h"
#include "client/extract/row_copy.h"
#include "client/extract/run.h"
#include "fmt/format.h"
#include "model/text/strings.h"

namespace deltaq::extract {
namespace {

// The job's pointer, such as "notes 3fa9c2d1 41..42 5e0c7a11b2d4 09ab3c55e1f0".
struct NotesPointer {
  // Returns nullopt for any other text, and for another installation's pointer.
  static std::optional<NotesPointer> Parse(const std::string& text,
                                           const std::string& installation) {
    std::vector<std::string> words =
        absl::StrSplit(text, absl::ByAnyChar(" ."), absl::SkipEmpty());
    // The first release wrote no hashes. Empty ones match no catalog.
    words.resize(6);
    const auto before = text::ToInteger<int64_t>(words[2]);
    const auto after = text::ToInteger<int64_t>(words[3]);
    if (words[0] != "notes" || words[1] != installation || !before || !after) {
      return std::nullopt;
    }
    return NotesPointer{*before, *after, {words[4], words[5]}};
  }

  std::string Format(const std::string& installation) const {
    return fmt::format("notes {} {}..{} {} {}", installation, before, after,
                       catalog.definitions, catalog.partitions);
  }

  // Installation::cleared before and after the run removed its notes. If the
  // next run finds any other count, the database or the server was restored, or
  // somebody else reads the notes.
  int64_t before = 0;
  int64_t after = 0;
  CatalogHashes catalog;
};

// Hashes the catalog, together with the parts of the job that decide which
// values the rows get.
absl::StatusOr<CatalogHashes> HashCatalogAndJob(
    const Run& run, sql::Connection& database, const Installation& installation,
    const Relation& relation, const std::vector<FieldColumn>& matches) {
  std::string job = relation.expression;
  std::vector<std::string> columns;
  for (const FieldColumn& match : matches) {
    columns.push_back(database.Quote(match.column.name));
    job += fmt::format("\n{}={}", (*run.source().schema)[match.field].name,
                       columns.back());
  }
  for (const auto& [setting, value] : run.job().file) {
    job += fmt::format("\n{}:{}", setting, value);
  }
  DQ_ASSIGN(CatalogHashes hashes,
            installation.dialect->HashCatalog(database, installation.watch,
                                              relation, columns));
  hashes.definitions = ShortHash(hashes.definitions + job);
  return hashes;
}

// Whether the notes name every row that has changed since the last run.
bool NotesSuffice(const Installation& installation, const Notes& notes,
                  const std::optional<NotesPointer>& last,
                  const CatalogHashes& catalog) {
  // The last run may have died before it removed its notes.
  return last && installation.cleared <= last->after &&
         installation.cleared >= (notes.any ? last->before : last->after) &&
         last->catalog.definitions == catalog.definitions &&
         last->catalog.partitions == catalog.partitions && !notes.incomplete &&
         installation.status.blind_spots.empty();
}

void WarnOfOutdatedTriggers(const Context& context,
                            const Installation& installation) {
  if (installation.legacy) {
    context.NoticeOnce(fmt::format(
        "warning: the triggers on {} are from an earlier release. They change "
        "what lastval() returns to the application, can fail its TRUNCATE, "
        "and can miss a change to a float; run deltaq extract with --install "
        "to replace them",
        installation.watch.table.name));
  }
  for (const BlindSpot& spot : installation.status.blind_spots) {
    context.NoticeOnce(fmt::format(
        "warning: {}, so every run is a snapshot{}", spot.description,
        spot.fixed_by_install ? "; run deltaq extract with --install" : ""));
  }
}

absl::Status CopyNotedRows(Run& run, sql::Connection& database,
                           const Installation& installation,
                           const Relation& relation) {
  const Schema& schema = *run.source().schema;
  std::vector<std::string> keys;
  for (const size_t field : schema.keys()) {
    DQ_ASSIGN(const auto column, relation.Get(schema[field].name, schema));
    keys.push_back(database.Quote(column.name));
  }
  DQ_ASSIGN(const NotedRows noted,
            installation.dialect->SelectNotedRows(
                database, installation.watch, installation.status.notes_table,
                relation, keys));
  // Deletions come first, because a deleted key and a new one may be the same
  // once they are read as fields. '7' and '007' are the same numc.
  DQ_ASSIGN(RowCopy deletions, RowCopy::OfDeletions(run, database, relation));
  DQ_TRY(deletions.From(noted.deleted));
  DQ_ASSIGN(RowCopy rows, RowCopy::OfRows(run, database, relation));
  return rows.From(noted.present);
}

}  // namespace

absl::Status RunChangePointers(Run& run) {
  const Job& job = run.job();
  DQ_ASSIGN(const auto database, OpenDatabase(job));
  DQ_ASSIGN(sql::Transaction read,
            sql::Transaction::Begin(*database, sql::Access::kConsistentRead));
  DQ_ASSIGN(const Relation relation,
            Relation::Of(*database, job.table, job.query));
  DQ_ASSIGN(const auto matches,
            MatchColumns(job, *run.source().schema, relation));
  DQ_ASSIGN(const Installation installation,
            FindInstallation(*database, run.context(), run.source()));
  WarnOfOutdatedTriggers(run.context(), installation);
  DQ_ASSIGN(const Notes notes, installation.dialect->ReadNotes(
                                   *database, installation.status.notes_table,
                                   installation.legacy));
  DQ_ASSIGN(const CatalogHashes catalog,
            HashCatalogAndJob(run, *database, installation, relation, matches));

  const std::optional<NotesPointer> last =
      NotesPointer::Parse(run.pointer().value_or(""), installation.id);
  if (!NotesSuffice(installation, notes, last, catalog)) {
    // Truncating a table or dropping a partition is as deliberate as a DELETE.
    const bool partitions_changed =
        last && !last->catalog.partitions.empty() &&
        last->catalog.partitions != catalog.partitions;
    run.MakeSnapshot(
        /*allow_mass_delete=*/notes.truncated || partitions_changed);
  }
  DQ_TRY(run.Begin());
  if (run.snapshot()) {
    DQ_ASSIGN(RowCopy rows, RowCopy::OfRows(run, *database, relation));
    DQ_TRY(rows.From(relation.expression + " r"));
  } else if (notes.any) {
    DQ_TRY(CopyNotedRows(run, *database, installation, relation));
  }
  DQ_TRY(read.Commit());

  NotesPointer next{installation.cleared, installation.cleared, catalog};
  if (notes.any || run.snapshot()) {
    next.after = std::max(installation.cleared, last ? last->after : 0) + 1;
  }
  DQ_TRY(run.Commit(next.Format(installation.id)));
  // A concurrent run has moved no pointer, so the job still needs the notes.
  if (next.after > next.before && !run.concurrent()) {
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
