#include "client/pipeline/polled/table_reader.h"

#include <algorithm>

#include "base/check.h"
#include "base/try.h"
#include "deltaq/errors.h"

namespace deltaq::pipeline::polled {

TableReader::TableReader(sql::Connection& database, const Table& table,
                         Columns columns)
    : dialect_(extract::SourceDialect::Of(database)),
      table_(table),
      reader_(database, table.name().ToString(), table.schema) {
  size_t field = 0;
  for (const ColumnMemo& column : table.memo.columns()) {
    const bool is_key = (*table.schema)[field].key;
    if (is_key) {
      key_.emplace_back(field, columns == Columns::kAll ? field : key_.size());
    }
    if (is_key || columns == Columns::kAll) {
      reader_.AddField(field, dialect_.ColumnOf(column.name(), column.type()))
          .BeStrict();
    }
    ++field;
  }
}

void TableReader::UseWindow(extract::Window& window, bool selects) {
  const auto& columns = table_.memo.columns();
  const auto column =
      std::ranges::find(columns, window.delta().field, &ColumnMemo::name);
  DQ_CHECK(column != columns.end(), "the delta field is not excluded");
  delta_column_ =
      reader_.AddText(dialect_.ColumnOf(column->name(), column->type()));
  window_ = &window;
  window_selects_ = selects;
}

absl::StatusOr<bool> TableReader::IsSelected() {
  if (window_ == nullptr) {
    return true;
  }
  const uint64_t held_back = window_->held_back();
  const absl::StatusOr<bool> within =
      window_->Admit(reader_.Text(delta_column_),
                     extract::HasTimeZone(reader_.column(delta_column_)));
  if (!within.ok()) {
    // No wider type would mend this.
    return Error(Reason::kExtractorFailed,
                 MessageOf(reader_.RowError(delta_column_, within.status())));
  }
  // A row from after the window is committed too. Reading it twice is harmless.
  return !window_selects_ || *within || window_->held_back() > held_back;
}

absl::Status TableReader::ForEachSelectedRow(
    const std::string& rows, const std::function<absl::Status()>& visit) {
  digest_ = 0;
  return reader_.ForEachRow(rows, [&]() -> absl::Status {
    DQ_ASSIGN(const bool is_selected, IsSelected());
    if (!is_selected) {
      return absl::OkStatus();
    }
    digest_ += reader_.Hash();
    return visit();
  });
}

absl::StatusOr<std::span<const Value>> TableReader::ReadRow() {
  DQ_ASSIGN(const std::span<const Value> values, reader_.Values());
  for (const auto& [field, column] : key_) {
    if (std::holds_alternative<Null>(values[field])) {
      return reader_.RowError(
          column, Error(Reason::kInvalidRecord, "a key cannot be null"));
    }
  }
  return values.first(table_.memo.columns_size());
}

absl::Status TableReader::Read(const std::string& rows,
                               const RowVisitor& visit) {
  return ForEachSelectedRow(rows, [&] {
    const absl::StatusOr<std::span<const Value>> row = ReadRow();
    return row.ok() ? visit(*row) : AsMisfit(table_, row.status());
  });
}

absl::Status TableReader::Skim(const std::string& rows,
                               const std::stop_token& stop) {
  return ForEachSelectedRow(rows, [&] {
    return stop.stop_requested() ? absl::CancelledError("the read was stopped")
                                 : absl::OkStatus();
  });
}

absl::Status AsMisfit(const Table& table, const absl::Status& error) {
  return ReasonOf(error) == Reason::kInvalidRecord
             ? RecordError(Reason::kInvalidRecord,
                           {.source = table.memo.source(), .record = 1},
                           MessageOf(error))
             : error;
}

}  // namespace deltaq::pipeline::polled
