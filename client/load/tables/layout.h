#pragma once

// A target table's columns. Their names and types are a permanent format.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "client/sql/dialect.h"
#include "client/sql/native_types.h"
#include "deltaq/batch.h"
#include "deltaq/ids.h"
#include "deltaq/target_rules.h"

namespace deltaq::load {

// PostgreSQL cuts longer names in silence. One limit serves all databases.
inline constexpr size_t kLongestNameBytes = 63;

// The name of a kSeventhDigit column is this and its field's name.
inline constexpr std::string_view kSeventhDigitPrefix = "deltaq_100ns_";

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
  // The index in the schema, for kField and kSeventhDigit.
  size_t field = 0;
};

// The table that one DataSource is loaded into.
struct Layout {
  sql::TableName name;
  TargetKind kind = TargetKind::kDso;
  SchemaPtr schema;
  // The fields in their order, and then the columns that the loader adds.
  std::vector<TableColumn> columns;
  // The columns that the database reported after PrepareTable.
  std::vector<sql::ResultColumn> actual;
  // The DataSource whose rows it holds, and Destination::variant.
  std::string source;
  std::string variant;
  // As sql::TableDef::owner.
  std::string owner;
  // PrepareTable has created the table in the transaction that is still open.
  bool is_uncommitted = false;

  std::vector<TableColumn> KeyColumns() const;
  sql::TableDef Definition() const;
};

// Returns the names of the key's columns, with commas between them.
std::string KeyNames(const Layout& layout);

// Returns what deltaq_tables has as the table's kind: "dso", or with a variant
// "dso+VARIANT".
std::string StoredKind(const Layout& layout);
std::string_view KindWithoutVariant(std::string_view stored_kind);

// Fails if the database cannot have such a table, or if a field has the name of
// a column that the loader adds.
absl::StatusOr<Layout> LayoutOf(const sql::Dialect& dialect,
                                sql::TableName name, TargetKind kind,
                                SchemaPtr schema);

// Gives each column its field's native type, if the database has that type.
absl::Status UseNativeTypes(sql::NativeTypes& types, Layout& layout);

// Fails, naming the field and the way out, if the table cannot hold one of the
// records' values exactly.
absl::Status CheckRecords(sql::Connection& db, const Layout& layout,
                          const RecordBatch& records, bool only_keys = false);

// Returns whether CheckRecords would run statements.
bool ChecksInDatabase(const sql::Dialect& dialect, const Layout& layout,
                      const RecordBatch& records);

// Where a batch's records stand in their request.
struct Origin {
  RequestId request{};
  // The number of the DataSource's records that came before the batch.
  uint64_t preceding = 0;
};

// Returns the value that a record puts into a column.
Value ValueFor(const TableColumn& column, const RecordBatch& records,
               size_t record, const Origin& origin = {});

}  // namespace deltaq::load
