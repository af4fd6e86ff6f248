#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/relation.h"
#include "client/extract/run.h"
#include "model/text/spelling.h"

namespace deltaq::extract {

// Selects the columns that a run needs, and adds the rows to it as records.
class RowCopy {
 public:
  // Every field, the record mode if the relation has it, and the delta field.
  static absl::StatusOr<RowCopy> OfRows(Run& run, const Relation& relation);
  // The keys alone, as deletions. `columns` are in the order of the key fields.
  static RowCopy OfDeletions(Run& run,
                             const std::vector<sql::ResultColumn>& columns);

  // `rest` is a statement from its FROM on, in which the columns are those of
  // the alias r.
  absl::Status From(sql::Connection& database, std::string_view rest);

 private:
  struct Column {
    sql::ResultColumn declared;
    text::Spelling spelling;
  };

  RowCopy(Run& run, std::string name);

  void AddField(size_t field, const sql::ResultColumn& column);
  absl::Status AddRow(const sql::Rows& rows, RecordBatch& batch);
  absl::Status RowError(const sql::Rows& rows, size_t column,
                        const absl::Status& error) const;

  Run* run_;
  std::string name_;
  files::FileFormat format_;
  // First those of `fields_`, then the other two.
  std::vector<Column> columns_;
  std::vector<size_t> fields_;
  std::optional<size_t> mode_column_;
  std::optional<size_t> delta_column_;
  RecordMode mode_ = RecordMode::kAfter;
  std::vector<Value> values_;
  std::vector<std::string> buffers_;
};

}  // namespace deltaq::extract
