#pragma once

// What a source's tables and columns are called in the queue and the target.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "client/load/tables/sql_target.h"
#include "client/pipeline/table.h"

namespace deltaq::pipeline {

// Returns a name such as "erp_sales_orders", which is numbered if `is_taken`.
std::string SourceNameFor(
    const Pipeline& pipeline, const TableName& table,
    const std::function<bool(const std::string&)>& is_taken);

// Returns the description of a table's DataSource. By that, a DataSource is
// known for the pipeline's even when the memos are gone.
std::string SourceDescriptionFor(const Pipeline& pipeline,
                                 const TableName& table);
bool IsSourceOfPipeline(const Pipeline& pipeline, std::string_view description);

// Returns a distinct field name for each column. A column that keeps its name
// keeps its field's. Any other gives its own, where a field may have that.
// `predecessors` has an entry for each column, which is null for a new one.
std::vector<std::string> FieldNamesFor(
    const std::vector<SourceColumn>& columns,
    const std::vector<const ColumnMemo*>& predecessors);

// From PostgreSQL into PostgreSQL, a table keeps its schema and its name.
// Elsewhere it is "schema_table", or "table" for the default schema.
load::Destination DestinationFor(const Pipeline& pipeline,
                                 const TableName& table);

}  // namespace deltaq::pipeline
