#include "client/extract/row_copy.h"

#include "base/try.h"
#include "fmt/format.h"
#include "model/text/column_map.h"

namespace deltaq::extract {

RowCopy::RowCopy(Run& run, std::string name)
    : run_(&run),
      name_(std::move(name)),
      format_(files::ParseFileFormat(run.job().file).value()),
      values_(run.source().schema->size()),
      buffers_(values_.size()) {
  if (run.job().generic_delta && !run.job().file.contains("time_zone")) {
    format_.spelling.time_zone = run.job().generic_delta->time_zone;
  }
}

absl::StatusOr<RowCopy> RowCopy::OfRows(Run& run, const Relation& relation) {
  const Schema& schema = *run.source().schema;
  RowCopy copy(run, relation.name);
  for (size_t field = 0; field < schema.size(); ++field) {
    const auto column = relation.Get(schema[field].name, schema);
    if (column.ok()) {
      copy.AddField(field, *column);
    } else if (!copy.format_.allow_missing_columns) {
      return column.status();
    }
  }
  const auto append = [&](const sql::ResultColumn& column) {
    copy.columns_.push_back({column, text::Spelling::WithPoints()});
    return copy.columns_.size() - 1;
  };
  for (const sql::ResultColumn& column : relation.columns) {
    if (text::IsModeTitle(column.name) && !copy.mode_column_) {
      copy.mode_column_ = append(column);
    }
  }
  if (const std::optional<GenericDelta>& delta = run.job().generic_delta) {
    DQ_ASSIGN(const sql::ResultColumn column,
              relation.Get(delta->field, schema));
    copy.delta_column_ = append(column);
  }
  return copy;
}

RowCopy RowCopy::OfDeletions(Run& run,
                             const std::vector<sql::ResultColumn>& columns) {
  RowCopy copy(run, "a deleted row");
  copy.mode_ = RecordMode::kDelete;
  for (size_t i = 0; i < columns.size(); ++i) {
    copy.AddField(run.source().schema->keys()[i], columns[i]);
  }
  return copy;
}

void RowCopy::AddField(size_t field, const sql::ResultColumn& column) {
  files::FileFormat format = format_;
  if (!column.type || column.type->kind != FieldType::Kind::kText ||
      !format.spelling.decimal_separator) {
    format.spelling.decimal_separator = '.';
  }
  if (HasTimeZone(column)) {
    format.spelling.time_zone = absl::UTCTimeZone();
  }
  fields_.push_back(field);
  columns_.push_back({column, text::Spelling(format.spelling)});
}

absl::Status RowCopy::From(sql::Connection& database, std::string_view rest) {
  std::vector<std::string> list;
  list.reserve(columns_.size());
  for (const Column& column : columns_) {
    list.push_back("r." + database.Quote(column.declared.name));
  }
  DQ_ASSIGN(
      const auto rows,
      database.Query(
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
  const absl::StatusOr<bool> selected =
      delta_column_
          ? run_->Admit(rows.cell(*delta_column_),
                        HasTimeZone(columns_[*delta_column_].declared))
          : run_->Admit(std::nullopt, /*utc=*/false);
  if (!selected.ok()) {
    return RowError(rows, *delta_column_, selected.status());
  }
  if (!*selected) {
    return absl::OkStatus();
  }
  for (size_t column = 0; column < fields_.size(); ++column) {
    const size_t field = fields_[column];
    const FieldType& type = batch.schema()[field].type;
    const std::optional<std::string_view> text = rows.cell(column);
    // A comma comes from a person, not from the database, and may mean either.
    const bool typed = text && type.kind != FieldType::Kind::kText &&
                       text->find(',') != std::string_view::npos;
    const absl::StatusOr<Value> value =
        !text   ? Value()
        : typed ? text::Spelling(format_.spelling)
                      .Read(type, *text, buffers_[field])
                : columns_[column].spelling.Read(type, *text, buffers_[field]);
    if (!value.ok()) {
      return RowError(rows, column, value.status());
    }
    values_[field] = *value;
  }
  const absl::StatusOr<RecordMode> mode =
      mode_column_ ? text::ReadMode(rows.cell(*mode_column_).value_or(""))
                   : mode_;
  if (!mode.ok()) {
    return RowError(rows, *mode_column_, mode.status());
  }
  batch.Add(*mode, values_);
  return absl::OkStatus();
}

absl::Status RowCopy::RowError(const sql::Rows& rows, size_t column,
                               const absl::Status& error) const {
  std::vector<std::string> key;
  for (size_t i = 0; i < fields_.size(); ++i) {
    if ((*run_->source().schema)[fields_[i]].key) {
      key.push_back(fmt::format("{}={}", columns_[i].declared.name,
                                rows.cell(i).value_or("null")));
    }
  }
  if (key.empty()) {
    key.push_back(std::to_string(run_->report().read));
  }
  return Error(
      Reason::kInvalidRecord,
      fmt::format("{}, row {}, column {}: {}", name_, fmt::join(key, " "),
                  columns_[column].declared.name, MessageOf(error)));
}

}  // namespace deltaq::extract
