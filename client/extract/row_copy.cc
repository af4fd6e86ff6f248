#include "client/extract/row_copy.h"

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/column_map.h"

namespace deltaq::extract {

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
      database_(&database),
      name_(std::move(name)),
      format_(files::ParseFileFormat(run.job().file).value()),
      values_(run.source().schema->size()) {
  if (run.job().generic_delta && !run.job().file.contains("time_zone")) {
    format_.spelling.time_zone = run.job().generic_delta->time_zone;
  }
}

absl::StatusOr<RowCopy> RowCopy::OfRows(Run& run, sql::Connection& database,
                                        const Relation& relation) {
  const Schema& schema = *run.source().schema;
  RowCopy copy(run, database, relation.name);
  DQ_ASSIGN(const auto matches, MatchColumns(run.job(), schema, relation));
  for (const FieldColumn& match : matches) {
    copy.AddField(match);
  }
  for (const sql::ResultColumn& column : relation.columns) {
    if (text::IsModeTitle(column.name) && !copy.mode_column_) {
      copy.mode_column_ = copy.AddColumn(column, {FieldType::Kind::kText});
    }
  }
  if (const std::optional<GenericDelta>& delta = run.job().generic_delta) {
    DQ_ASSIGN(const sql::ResultColumn column,
              relation.Get(delta->field, schema));
    copy.delta_column_ = copy.AddColumn(column, {FieldType::Kind::kText});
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
    copy.AddField({field, column});
  }
  return copy;
}

size_t RowCopy::AddColumn(const sql::ResultColumn& column,
                          const FieldType& type) {
  columns_.emplace_back(*database_, column, type, format_.spelling);
  return columns_.size() - 1;
}

void RowCopy::AddField(const FieldColumn& match) {
  fields_.push_back(match.field);
  const Field& field = (*run_->source().schema)[match.field];
  columns_.emplace_back(*database_, match.column, field.type, format_.spelling,
                        field.native_type);
}

absl::Status RowCopy::From(std::string_view rest) {
  std::vector<std::string> list;
  list.reserve(columns_.size());
  for (const ColumnReader& column : columns_) {
    list.push_back(column.expression());
  }
  DQ_ASSIGN(
      const auto rows,
      database_->Query(
          fmt::format("SELECT {} FROM {}", fmt::join(list, ", "), rest), {}));
  RecordBatch batch(run_->source().schema);
  for (;;) {
    DQ_ASSIGN(const bool more, rows->Next());
    if (!more) {
      return run_->Add(batch);
    }
    DQ_TRY(AddRow(*rows, batch));
    if (batch.bytes() >= 1 << 20) {
      DQ_TRY(run_->Add(batch));
      batch.Clear();
    }
  }
}

absl::Status RowCopy::AddRow(const sql::Rows& rows, RecordBatch& batch) {
  const auto text_at = [&](size_t column) {
    return columns_[column].ReadText(rows, column);
  };
  const absl::StatusOr<bool> selected =
      delta_column_
          ? run_->Admit(text_at(*delta_column_),
                        HasTimeZone(columns_[*delta_column_].column()))
          : run_->Admit(std::nullopt, /*utc=*/false);
  if (!selected.ok()) {
    return RowError(rows, *delta_column_, selected.status());
  }
  if (!*selected) {
    return absl::OkStatus();
  }
  for (size_t column = 0; column < fields_.size(); ++column) {
    const absl::StatusOr<Value> value = columns_[column].Read(rows, column);
    if (!value.ok()) {
      return RowError(rows, column, value.status());
    }
    values_[fields_[column]] = *value;
  }
  const absl::StatusOr<RecordMode> mode =
      mode_column_ ? text::ReadMode(text_at(*mode_column_).value_or(""))
                   : mode_;
  if (!mode.ok()) {
    return RowError(rows, *mode_column_, mode.status());
  }
  batch.Add(*mode, values_);
  return absl::OkStatus();
}

absl::Status RowCopy::RowError(const sql::Rows& rows, size_t column,
                               const absl::Status& error) {
  std::vector<std::string> key;
  for (size_t i = 0; i < fields_.size(); ++i) {
    if ((*run_->source().schema)[fields_[i]].key) {
      key.push_back(
          fmt::format("{}={}", columns_[i].column().name,
                      columns_[i].ReadText(rows, i).value_or("null")));
    }
  }
  if (key.empty()) {
    key.push_back(std::to_string(run_->report().read));
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{}, row {}, column {}: {}", name_, fmt::join(key, " "),
                  columns_[column].column().name, MessageOf(error)));
}

}  // namespace deltaq::extract
