#include "client/extract/row_copy.h"

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/column_map.h"

namespace deltaq::extract {
namespace {

text::SpellingOptions SpellingOf(const Job& job) {
  text::SpellingOptions spelling =
      files::ParseFileFormat(job.file).value().spelling;
  if (job.generic_delta && !job.file.contains("time_zone")) {
    spelling.time_zone = job.generic_delta->time_zone;
  }
  return spelling;
}

}  // namespace

absl::StatusOr<std::vector<FieldColumn>> MatchColumns(
    const Job& job, const Schema& schema, const Relation& relation) {
  DQ_ASSIGN(const files::FileFormat format, files::ParseFileFormat(job.file));
  std::vector<FieldColumn> matches;
  for (size_t field = 0; field < schema.size(); ++field) {
    const auto column = relation.Get(schema[field].name, schema);
    if (column.ok()) {
      matches.push_back({field, *column});
    } else if (!format.allow_missing_columns) {
      return Error(
          Reason::kInvalidArgument,
          fmt::format("{0}. If the column was renamed, rename the field "
                      "too, with renamed_from = \"{1}\". If it was "
                      "dropped, take the field out of the definition "
                      "and apply that with --drop {1}",
                      MessageOf(column.status()), schema[field].name));
    }
  }
  return matches;
}

RowCopy::RowCopy(Run& run, sql::Connection& database, std::string name)
    : run_(&run),
      reader_(database, std::move(name), run.source().schema,
              SpellingOf(run.job())) {}

absl::StatusOr<RowCopy> RowCopy::OfRows(Run& run, sql::Connection& database,
                                        const Relation& relation) {
  const Schema& schema = *run.source().schema;
  RowCopy copy(run, database, relation.name);
  DQ_ASSIGN(const auto matches, MatchColumns(run.job(), schema, relation));
  for (const FieldColumn& match : matches) {
    copy.reader_.AddField(match.field, match.column);
  }
  for (const sql::ResultColumn& column : relation.columns) {
    if (text::IsModeTitle(column.name) && !copy.mode_column_) {
      copy.mode_column_ = copy.reader_.AddText(column);
    }
  }
  if (const std::optional<GenericDelta>& delta = run.job().generic_delta) {
    DQ_ASSIGN(const sql::ResultColumn column,
              relation.Get(delta->field, schema));
    copy.delta_column_ = copy.reader_.AddText(column);
  }
  return copy;
}

absl::StatusOr<RowCopy> RowCopy::OfDeletions(Run& run,
                                             sql::Connection& database,
                                             const Relation& relation) {
  const Schema& schema = *run.source().schema;
  RowCopy copy(run, database, "a deleted row");
  copy.mode_ = RecordMode::kDelete;
  for (const size_t field : schema.keys()) {
    DQ_ASSIGN(const sql::ResultColumn column,
              relation.Get(schema[field].name, schema));
    copy.reader_.AddField(field, column);
  }
  return copy;
}

absl::Status RowCopy::From(std::string_view rest) {
  RecordBatch batch(run_->source().schema);
  DQ_TRY(reader_.ForEachRow(rest, [&] {
    DQ_TRY(AddRow(batch));
    if (batch.bytes() >= 1 << 20) {
      DQ_TRY(run_->Add(batch));
      batch.Clear();
    }
    return absl::OkStatus();
  }));
  return run_->Add(batch);
}

absl::Status RowCopy::AddRow(RecordBatch& batch) {
  const absl::StatusOr<bool> selected =
      delta_column_ ? run_->Admit(reader_.Text(*delta_column_),
                                  HasTimeZone(reader_.column(*delta_column_)))
                    : run_->Admit(std::nullopt, /*utc=*/false);
  if (!selected.ok()) {
    return reader_.RowError(*delta_column_, selected.status());
  }
  if (!*selected) {
    return absl::OkStatus();
  }
  DQ_ASSIGN(const std::span<const Value> values, reader_.Values());
  const absl::StatusOr<RecordMode> mode =
      mode_column_ ? text::ReadMode(reader_.Text(*mode_column_).value_or(""))
                   : mode_;
  if (!mode.ok()) {
    return reader_.RowError(*mode_column_, mode.status());
  }
  batch.Add(*mode, values);
  return absl::OkStatus();
}

}  // namespace deltaq::extract
