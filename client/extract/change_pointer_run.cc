#include "base/try.h"
#include "client/extract/installation.h"
#include "client/extract/notes_pointer.h"
#include "client/extract/row_copy.h"
#include "client/extract/run.h"
#include "fmt/format.h"

namespace deltaq::extract {
namespace {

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

void WarnOfOutdatedTriggers(const Context& context,
                            const Installation& installation) {
  if (installation.legacy) {
    context.NoticeOnce(fmt::format(
        "warning: the triggers on {} are from an earlier release. {}; run "
        "deltaq extract with --install to replace them",
        installation.watch.table.name, installation.status.legacy_faults));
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

  const NotesPointer next =
      NextPointer(installation, last, catalog, notes.any || run.snapshot());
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
