#pragma once

// A table, as the source's catalog shows it and as the pipeline carries it.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/pipeline/memo.pb.h"
#include "client/pipeline/pipeline.h"
#include "deltaq/data_source.h"

namespace deltaq::pipeline {

// A table without a key gets these two fields as its key, after its own: a hash
// of the row's values, and a number from 1 that tells equal rows apart.
inline constexpr std::string_view kRowHashField = "deltaq_row";
inline constexpr std::string_view kCopyNumberField = "deltaq_copy";

struct SourceColumn {
  // As in ColumnMemo.
  int64_t id = 0;
  std::string name;
  std::string type;
  bool key = false;
  // Absent unless the source says whether its values add up.
  std::optional<bool> key_figure;
};

// A table that the source can deliver, as its catalog shows it now.
struct SourceTable {
  TableName name;
  // What a FROM clause calls it.
  std::string expression;
  // As in TableMemo.
  std::string identity;
  // With those that the file excludes.
  std::vector<SourceColumn> columns;
  // The names of further columns, which the source cannot deliver.
  std::vector<std::string> absent_columns;
  std::vector<EnumMemo> enums;
  // A hash of all that can change the table's rows without a change being
  // captured. The table is read again when it differs from the last copy's.
  std::string shape;
  // 0 if it is unknown.
  uint64_t estimated_rows = 0;
  // How its changes are found.
  Method method = Method::kLog;
  // What users should know of it, such as a column that does not arrive.
  std::vector<std::string> remarks;
};

// A table that the pipeline knows.
struct Table {
  TableName name() const { return {memo.schema(), memo.table()}; }
  bool is_followed() const {
    return memo.status() == TableMemo::STATUS_FOLLOWED;
  }
  // REQUIRES: `schema` is not null.
  bool has_key() const {
    return schema->size() == static_cast<size_t>(memo.columns_size());
  }

  TableMemo memo;
  // Its DataSource. The schema is null if the server does not have that.
  DataSource definition;
  SchemaPtr schema;
};

using Tables = std::map<TableName, Table>;

}  // namespace deltaq::pipeline
