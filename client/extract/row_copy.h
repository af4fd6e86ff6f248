#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/extract/relation.h"
#include "client/extract/row_reader.h"
#include "client/extract/run.h"

namespace deltaq::extract {

// A field of a DataSource, and the column that fills it.
struct FieldColumn {
  size_t field;
  sql::ResultColumn column;
};

// Finds the column for each field. A field without one is an error, unless the
// job allows missing columns.
absl::StatusOr<std::vector<FieldColumn>> MatchColumns(const Job& job,
                                                      const Schema& schema,
                                                      const Relation& relation);

// Selects the columns that a run needs, and adds the rows to it as records.
// The run and the connection must outlive it.
class RowCopy {
 public:
  // Copies whole rows. If the relation has a column for the record mode, that
  // gives each record its mode.
  static absl::StatusOr<RowCopy> OfRows(Run& run, sql::Connection& database,
                                        const Relation& relation);
  // Copies the key columns of `relation` alone, as deletions.
  static absl::StatusOr<RowCopy> OfDeletions(Run& run,
                                             sql::Connection& database,
                                             const Relation& relation);

  // Runs "SELECT <columns> FROM <rest>", and adds the selected rows to the run.
  // REQUIRES: `rest` gives the rows the alias r, and the run has begun.
  absl::Status From(std::string_view rest);

 private:
  RowCopy(Run& run, sql::Connection& database, std::string name);

  absl::Status AddRow(RecordBatch& batch);

  Run* run_;
  RowReader reader_;
  std::optional<size_t> mode_column_;
  std::optional<size_t> delta_column_;
  // The mode of all records if there is no mode column.
  RecordMode mode_ = RecordMode::kAfter;
};

}  // namespace deltaq::extract
