#pragma once

// Derives a table's DataSource from the source's catalog and the file.

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/pipeline/table.h"
#include "client/sql/connection.h"

namespace deltaq::pipeline {

struct TableProposal {
  DataSource definition;
  // The present DataSource's fields that the new one does not continue.
  std::vector<std::string> dropped_fields;
  // As in TableMemo.
  std::vector<ColumnMemo> columns;
  std::vector<ColumnMemo> excluded_columns;
};

// Returns the DataSource that carries `source`. It changes nothing. `known` is
// what the pipeline has for that table, which for a new one is only its names.
// Values are read only where the catalog cannot be trusted to give their types.
// `database` is null as in Source::database.
absl::StatusOr<TableProposal> ProposeTable(const Pipeline& pipeline,
                                           sql::Connection* database,
                                           const SourceTable& source,
                                           const Table& known);

// Fails as ProposeTable would if the table's settings do not suit its columns.
absl::Status CheckSettings(const Pipeline& pipeline, const SourceTable& source,
                           const Table& known);

// Returns a hash of all that the file says about the table's fields and its
// place in the target.
std::string HashOfSettings(const Pipeline& pipeline, const TableName& table);

}  // namespace deltaq::pipeline
