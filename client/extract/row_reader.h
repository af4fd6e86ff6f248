#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/column_reader.h"
#include "deltaq/schema.h"

namespace deltaq::extract {

// Selects columns of a source database, and reads its rows as values of a
// DataSource's fields. The connection must outlive it.
class RowReader {
 public:
  // Messages call the rows `name`.
  RowReader(sql::Connection& database, std::string name, SchemaPtr schema,
            text::SpellingOptions spelling = {});

  // Makes `column` fill a field. REQUIRES: AddText has not been called.
  ColumnReader& AddField(size_t field, const sql::ResultColumn& column);
  // Selects a column that fills no field, and returns its index.
  size_t AddText(const sql::ResultColumn& column);
  const sql::ResultColumn& column(size_t index) const {
    return columns_[index].column();
  }

  // Runs "SELECT <columns> FROM <rest>", and calls `visit` for each row.
  // REQUIRES: `rest` gives the rows the alias r.
  absl::Status ForEachRow(std::string_view rest,
                          const std::function<absl::Status()>& visit);

  // The rest is about the current row, so only `visit` may call it.

  // Returns a value for each field. It is null if no column fills the field.
  absl::StatusOr<std::span<const Value>> Values();
  std::optional<std::string_view> Text(size_t index);
  // Returns a hash of all cells, which is quicker than Values.
  uint64_t Hash() const;
  // Returns `error` as an INVALID_RECORD that names the row and the column.
  absl::Status RowError(size_t index, const absl::Status& error);

 private:
  sql::Connection* database_;
  std::string name_;
  SchemaPtr schema_;
  text::SpellingOptions spelling_;
  // columns_[i] fills fields_[i]. Those of AddText come after them.
  std::vector<ColumnReader> columns_;
  std::vector<size_t> fields_;
  std::vector<Value> values_;
  const sql::Rows* row_ = nullptr;
  uint64_t row_number_ = 0;
};

}  // namespace deltaq::extract
