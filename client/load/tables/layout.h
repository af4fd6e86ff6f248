#pragma once

// A target table's columns. Their names and types are a permanent format.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "client/sql/connection.h"
#include "deltaq/batch.h"
#include "deltaq/ids.h"
#include "deltaq/target_rules.h"

namespace deltaq::load {

// What a double, and so a number in SQLite, holds exactly.
inline constexpr uint32_t kSqliteDigits = 15;
inline constexpr uint32_t kWidestDecimal = 38;

struct TableColumn {
  enum class Content : uint8_t {
    kField,
    // The seventh decimal of a timestamp, where the database has six.
    kSeventhDigit,
    kRequest,
    kRecordNumber,
    kRecordMode,
  };

  std::string name;
  // The field's type, or a wider one for a sum.
  FieldType type;
  Content content = Content::kField;
  size_t field = 0;
  // Part of the primary key.
  bool key = false;
  bool summed = false;
};

struct Layout {
  std::string name;
  TargetKind kind = TargetKind::kDso;
  SchemaPtr schema;
  // The fields first, in their order.
  std::vector<TableColumn> columns;

  std::vector<TableColumn> KeyColumns() const;
};

// Refuses names that the database would cut, or that are ours.
absl::StatusOr<Layout> LayoutOf(sql::Dialect dialect, std::string name,
                                TargetKind kind, SchemaPtr schema);

bool KeepsMicroseconds(sql::Dialect dialect);

// "`A`, `B`".
std::string ColumnList(const sql::Connection& db,
                       const std::vector<TableColumn>& columns);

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
