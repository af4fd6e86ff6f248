#pragma once

// A target table's columns. Their names and types are a permanent format.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "client/sql/dialect.h"
#include "deltaq/batch.h"
#include "deltaq/ids.h"
#include "deltaq/target_rules.h"

namespace deltaq::load {

struct TableColumn : sql::ColumnDef {
  enum class Content : uint8_t {
    kField,
    // The seventh decimal of a timestamp, where the database has six.
    kSeventhDigit,
    kRequest,
    kRecordNumber,
    kRecordMode,
  };

  Content content = Content::kField;
  size_t field = 0;
};

struct Layout {
  std::string name;
  TargetKind kind = TargetKind::kDso;
  SchemaPtr schema;
  // The fields first, in their order.
  std::vector<TableColumn> columns;

  std::vector<TableColumn> KeyColumns() const;
  sql::TableDef Definition() const;
};

// Refuses names that the database would cut, or that are ours.
absl::StatusOr<Layout> LayoutOf(const sql::Dialect& dialect, std::string name,
                                TargetKind kind, SchemaPtr schema);

// Where a batch's records stand in their request.
struct Origin {
  RequestId request{};
  // How many of their DataSource came before.
  uint64_t preceding = 0;
};

// What a record puts into a column, as a value of the column's type.
Value ValueFor(const TableColumn& column, const RecordBatch& records,
               size_t record, const Origin& origin = {});

}  // namespace deltaq::load
